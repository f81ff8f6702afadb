// Blocks a Node app's connections where there is no network namespace. Its twin is in python/.
const dgram = require("node:dgram");
const fs = require("node:fs");
const net = require("node:net");
const os = require("node:os");

const settings = JSON.parse(process.env.NOWORSE_SANDBOX || "{}");
const THIS_MACHINE = ["", "localhost", "::1", "0.0.0.0", "::", os.hostname().toLowerCase()];

function plain(host) {
  const name = String(host ?? "").toLowerCase().replace(/\.$/, "");
  return THIS_MACHINE.includes(name) ? "127.0.0.1" : name;
}

const line = (...event) => `${JSON.stringify(event)}\n`;
const note = (...event) => fs.appendFileSync(settings.log, line(...event));

function reachable(host, port) {
  if (settings.allow.some((each) => each[0] === host && each[1] === port)) return true;
  return fs.readFileSync(settings.log, "utf8").includes(line("listens", host, port));
}

// fetch, http, tls and the drivers that are written in JavaScript all come through here.
function blockConnections() {
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...given) {
    const [options, callback] = Array.isArray(given[0]) ? given[0] : net._normalizeArgs(given);
    const [host, port] = [plain(options.host), Number(options.port)];
    if (options.path || !port || reachable(host, port)) return connect.apply(this, given);
    note("refused", host, port);
    const error = new Error(`noworse blocked the connection to ${host}`);
    Object.assign(error, { code: "ECONNREFUSED", syscall: "connect", address: host, port });
    // As a lookup that fails, it leaves the socket in the state that its owner expects.
    const lookup = (...query) => setImmediate(query.at(-1), error);
    return connect.call(this, { ...options, host: "blocked.invalid", lookup }, callback ?? undefined);
  };
}

function noteServers() {
  const emit = net.Server.prototype.emit;
  net.Server.prototype.emit = function (name) {
    const address = name === "listening" && this.address();
    if (address?.port) note("listens", plain(address.address), address.port);
    return emit.apply(this, arguments);
  };
}

function dropDatagrams() {
  dgram.Socket.prototype.send = function (...given) {
    if (typeof given.at(-1) === "function") setImmediate(given.at(-1), null, 0);
  };
}

if (settings.log) {
  blockConnections();
  noteServers();
  dropDatagrams();
}
