// Who a member is and where it lives. A restore must fill in the blanks just as a start does.
import { OperatorError } from "../base/operator-error.ts";
import type { Founder } from "../membership/roster.ts";
import { quote } from "./flags.ts";
import type { ServerValues } from "./server-flags.ts";

export interface Place {
  readonly name: string;
  readonly dataDir: string;
  readonly advertisePeerUrls: string[];
  readonly initialCluster: Founder[];
}

type PlaceFlag = "name" | "data-dir" | "initial-advertise-peer-urls" | "initial-cluster";

export function placeOf(values: Pick<ServerValues, PlaceFlag>, defaultPeerUrls: string[]): Place {
  const name = values.name || "default";
  const listed = groupByName(values["initial-cluster"]);
  const advertisePeerUrls = firstGiven(
    values["initial-advertise-peer-urls"],
    listed.find((member) => member.name === name)?.peerUrls ?? [],
    defaultPeerUrls,
  );
  return {
    name,
    dataDir: values["data-dir"] || `${name}.etcd`,
    advertisePeerUrls,
    initialCluster: listed.length > 0 ? listed : [{ name, peerUrls: advertisePeerUrls }],
  };
}

/** Checks the `--initial-*` flags, which count only while the data folder is new. */
export function checkBootstrap(place: Place, initialClusterState: "new" | "existing"): void {
  const { name, advertisePeerUrls, initialCluster } = place;
  const self = initialCluster.find((member) => member.name === name);
  if (self === undefined) {
    const names = initialCluster.map((member) => quote(member.name)).join(", ");
    throw new OperatorError(
      `--initial-cluster has no member named ${quote(name)}; add it, or set --name to one of ${names}`,
    );
  }
  if (canonical(self.peerUrls) !== canonical(advertisePeerUrls)) {
    throw new OperatorError(
      `--initial-cluster gives ${quote(name)} the URLs ${self.peerUrls.join()}, but ` +
        `--initial-advertise-peer-urls is ${advertisePeerUrls.join()}; make them the same`,
    );
  }
  const urls = initialCluster.flatMap((member) => member.peerUrls);
  const repeated = urls.find((url, position) => urls.indexOf(url) !== position);
  if (repeated !== undefined) {
    throw new OperatorError(`--initial-cluster lists ${repeated} twice; give each member its own`);
  }
  if (initialClusterState === "existing" && initialCluster.length === 1) {
    throw new OperatorError(
      "--initial-cluster-state is existing, but --initial-cluster names no other member; list them all",
    );
  }
}

/** A name may repeat in `--initial-cluster`, once for each URL of its member. */
function groupByName(pairs: readonly [name: string, url: string][]): Founder[] {
  return [...new Set(pairs.map(([name]) => name))].map((name) => ({
    name,
    peerUrls: pairs.flatMap(([owner, url]) => (owner === name ? [url] : [])).sort(),
  }));
}

export function firstGiven(...choices: (readonly string[])[]): string[] {
  return (choices.find((urls) => urls.length > 0) ?? []).toSorted();
}

function canonical(urls: readonly string[]): string {
  const spelled = urls.map((url) => url.toLowerCase().replace("//localhost:", "//127.0.0.1:"));
  return spelled.sort().join();
}
