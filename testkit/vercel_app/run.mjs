import { createInterface } from "node:readline";
import { extract } from "./agent.mjs";

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await extract(JSON.parse(line))));
}
