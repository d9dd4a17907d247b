import { describe } from "vitest";
import { watchScenarios } from "./scenarios.ts";

describe("watching a member directly", () => watchScenarios((member) => member.clientUrl));
