import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";

const CONTENT_TYPES = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css" };

/** Serves `routes`, which hold contents or functions of the response, and else the files in `folder`. */
export async function serve(routes, folder) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.url);
    const name = decodeURIComponent(new URL(request.url, "http://localhost").pathname.slice(1));
    const path = folder && !name.includes("..") && join(folder, name);
    const found = routes[name] ?? (path && statSync(path, { throwIfNoEntry: false })?.isFile() && readFileSync(path));
    if (typeof found === "function") return found(response);
    response.statusCode = found ? 200 : 404;
    response.setHeader("content-type", CONTENT_TYPES[extname(name)] ?? "application/octet-stream").end(found || "");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = (name) => `http://127.0.0.1:${server.address().port}/${name}`;
  return { url, requests, close: () => server.close().closeAllConnections() };
}
