import { statusScenarios } from "../cli/status-scenarios.ts";
import { ETCD, sharedCluster } from "../support/cluster.ts";

statusScenarios(sharedCluster({ command: ETCD }));
