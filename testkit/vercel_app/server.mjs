import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { extract } from "./agent.mjs";

createServer(async (request, response) => {
  try {
    response.end(JSON.stringify(await extract(await json(request))));
  } catch (error) {
    response.writeHead(500).end(String(error));
  }
}).listen(Number(process.argv[2]), "127.0.0.1");
