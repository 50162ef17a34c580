// An editor on the official TypeScript SDK. It takes calls as JSON lines, and prints results and updates likewise.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";
import { client, ndJsonStream } from "@agentclientprotocol/sdk";

const print = (value) => console.log(JSON.stringify(value));
const bridge = spawn(process.argv[2], ["acp"], { stdio: ["pipe", "pipe", "inherit"] });
bridge.on("exit", (code, signal) => print({ exit: code ?? signal }));
const { agent } = client({ name: "test editor" })
  .onNotification("session/update", ({ params }) => print({ update: params.update }))
  .connect(ndJsonStream(Writable.toWeb(bridge.stdin), Readable.toWeb(bridge.stdout)));

for await (const line of createInterface({ input: process.stdin })) {
  const { method, params } = JSON.parse(line);
  if (method === "kill") bridge.kill("SIGKILL");
  else if (method === "close") bridge.stdin.end();
  else if (method === "session/cancel") await agent.notify(method, params);
  else {
    agent.request(method, params).then(
      (result) => setImmediate(print, { method, result }),
      (error) => setImmediate(print, { method, error: error.message }),
    );
  }
}
bridge.kill();
