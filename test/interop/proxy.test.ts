import { ETCD_SERVER } from "../client/scenarios.ts";
import { proxyScenarios } from "../proxy/scenarios.ts";

proxyScenarios(ETCD_SERVER);
