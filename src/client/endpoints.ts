/** Reads `host:port` or a URL. Without a scheme, an endpoint is secure if TLS is configured. */
export function parseEndpoints(endpoints: string | readonly string[], hasTls: boolean): URL[] {
  const texts = [endpoints].flat().flatMap((list) => list.split(",").map((text) => text.trim()));
  const urls = texts.filter((text) => text !== "").map((text) => parseEndpoint(text, hasTls));
  if (urls.length === 0) throw new TypeError("at least one endpoint is needed");
  return urls;
}

function parseEndpoint(text: string, hasTls: boolean): URL {
  // The port would be HTTP's, where whoever leaves it out means etcd's.
  if (/^([\w.-]+|\[.*\])$/.test(text)) {
    throw new TypeError(`the endpoint ${JSON.stringify(text)} has no port; add one, such as :2379`);
  }
  const url = URL.parse(text.includes("://") ? text : `${hasTls ? "https" : "http"}://${text}`);
  if (url === null || !/^https?:$/.test(url.protocol) || url.pathname !== "/") {
    throw new TypeError(`the endpoint ${JSON.stringify(text)} is not like http://127.0.0.1:2379`);
  }
  if (url.username !== "" || url.password !== "") {
    throw new TypeError(`the endpoint ${url.origin} must not hold a user name or a password`);
  }
  if (hasTls && url.protocol === "http:") {
    throw new TypeError(`TLS is configured, but the endpoint ${url.origin} is not https`);
  }
  return url;
}
