import { QUORATE_SERVER } from "../client/scenarios.ts";
import { proxyScenarios } from "./scenarios.ts";

proxyScenarios(QUORATE_SERVER);
