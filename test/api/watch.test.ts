import { describe } from "vitest";
import { watchScenarios } from "../watch/scenarios.ts";

describe("watching a member directly", () => watchScenarios((member) => member.clientUrl));
