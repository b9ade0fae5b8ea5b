/** Whatever client talks to our MCP server and has no hooks. The server reports that agent's events itself. */
import { devNull } from "node:os";
import { USUAL_EVENTS } from "./event.ts";
import type { Host } from "./host.ts";

export const mcp: Host = {
  name: "mcp",
  title: "MCP client",
  vendor: "mcp",
  longName: "mcp",

  // It has no settings of which we know.
  userFolder: () => devNull,
  projectFolder: "",
  hooksFile: "",

  events: USUAL_EVENTS,
  tools: { edit: [], shell: [], delegate: [], message: [] },
  shellOutputBytes: 25_000,
  hasOnlyTools: true,

  pidVariable: "CROSSTALK_MCP_PID",
  isHeadless: () => false,
  shellVariable: "CROSSTALK_MCP_SESSION",
  holdsSessionId: true,

  switchesSession: "cause",
  oneShot: "",
};
