import { ETCD_SERVER, clientScenarios } from "../client/scenarios.ts";

clientScenarios(ETCD_SERVER);
