import { clientScenarios } from "../client/scenarios.ts";
import { ETCD } from "../support/cluster.ts";

clientScenarios({
  command: ETCD,
  progressFlag: "--experimental-watch-progress-notify-interval=200ms",
  ordersProgress: false,
});
