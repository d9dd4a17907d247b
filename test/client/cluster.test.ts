import { QUORATE } from "../support/cluster.ts";
import { clientScenarios } from "./scenarios.ts";

clientScenarios({
  command: QUORATE,
  progressFlag: "--watch-progress-notify-interval=200ms",
  ordersProgress: true,
});
