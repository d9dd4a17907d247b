import { QUORATE_SERVER, clientScenarios } from "./scenarios.ts";

clientScenarios(QUORATE_SERVER);
