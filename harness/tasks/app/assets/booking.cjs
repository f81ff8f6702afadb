// Marks each request to the proxy with the case that it is made for. Node loads this at its start.
const { AsyncLocalStorage } = require("node:async_hooks");
const http = require("node:http");

const HEADER = "x-noworse-case";
const settings = JSON.parse(process.env.NOWORSE_APP || "{}");
const current = new AsyncLocalStorage();

function destination(url) {
  if (url.startsWith(settings.proxy)) return url;
  const address = Object.keys(settings.redirects).find((each) => url.startsWith(`${each}/`));
  return address && `${settings.proxy}/${settings.redirects[address]}${url.slice(address.length)}`;
}

function markRequests() {
  const fetch = globalThis.fetch;
  globalThis.fetch = function (resource, options) {
    const whole = resource instanceof Request;
    const url = destination(whole ? resource.url : String(resource));
    if (!url) return fetch(resource, options);
    const headers = new Headers(options?.headers ?? (whole ? resource.headers : {}));
    headers.set(HEADER, current.getStore() ?? "");
    return fetch(whole ? new Request(url, resource) : url, { ...options, headers });
  };
}

function readCases() {
  const emit = http.Server.prototype.emit;
  http.Server.prototype.emit = function (name, request, ...rest) {
    if (name !== "request") return emit.apply(this, arguments);
    const tag = request.headers[HEADER];
    // The events of its body come from the socket, which many cases share.
    const emitOfBody = request.emit.bind(request);
    request.emit = (...event) => current.run(tag, emitOfBody, ...event);
    return current.run(tag, () => emit.call(this, name, request, ...rest));
  };
}

// dotenv's `override` would bring back the real keys, addresses and model.
function keepVariables() {
  process.env = new Proxy(process.env, {
    set(env, name, value) {
      if (!settings.fixed.includes(name)) env[name] = value;
      return true;
    },
  });
}

if (settings.proxy) {
  if (globalThis.fetch) markRequests();
  readCases();
  keepVariables();
}
