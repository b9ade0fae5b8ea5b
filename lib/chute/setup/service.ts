/** Files with which a scheduler polls for an agent. Each tick is one shell line, in which every value is a literal word. */

import { Failure } from "../../base/errors.ts";
import { selfCommand, shellCommand, shellWord } from "../../base/launch.ts";
import { actorFlags } from "../agents/registration.ts";
import type { ServiceKind } from "../pool/choices.ts";
import type { Pool } from "../pool/pool.ts";

interface Service {
  id: string;
  /** Without one, each tick finds the pool from `repo`. */
  pool: Pool | undefined;
  repo: string;
  command: string;
  seconds: number;
  /** The PATH on which `command` finds the client. */
  searchPath: string;
}

/** `poller run --once` does the launching, for its lock and its back-off. */
function tickLine({ id, pool, repo, command, seconds, searchPath }: Service): string {
  const actor = pool ? actorFlags(pool, id) : ["--as", id];
  const heartbeat = ["--heartbeat", "--heartbeat-method", "scheduler", "--heartbeat-interval", String(seconds)];
  const poll = shellCommand([...selfCommand(), "self-poll", ...actor, ...heartbeat]);
  const once = ["poller", "run", "--once", "--log", ...actor, "--interval", String(seconds), "--command", command];
  const launch = shellCommand([...selfCommand(), ...once]);
  const enter = `export PATH=${shellWord(searchPath)}; cd ${shellWord(repo)} || exit 1`;
  return `${enter}; ${poll} >/dev/null; case $? in 0) ;; 2) ${launch} ;; *) false ;; esac`;
}

function systemdWord(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replace(/[$%]/g, "$&$&").replaceAll("\n", "\\n")}"`;
}

function xmlText(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

const TEMPLATES: Record<ServiceKind, (service: Service, tick: string) => string> = {
  launchd: ({ id, seconds }, tick) => `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>
  <string>com.agentchute.preflight.${id}</string>
  <key>ProgramArguments</key>
  <array>
    <string>/bin/sh</string>
    <string>-c</string>
    <string>${xmlText(tick)}</string>
  </array>
  <key>StartInterval</key>
  <integer>${seconds}</integer>
  <key>RunAtLoad</key>
  <true/>
</dict>
</plist>
`,
  "systemd-service": ({ id }, tick) => `# Save as ~/.config/systemd/user/agentchute-${id}.service
[Unit]
Description=Start ${id} when it has mail

[Service]
Type=oneshot
ExecStart=/bin/sh -c ${systemdWord(tick)}
`,
  "systemd-timer": ({ id, seconds }) => `# Save as ~/.config/systemd/user/agentchute-${id}.timer
[Unit]
Description=Look for mail for ${id}

[Timer]
OnBootSec=${seconds}s
OnUnitActiveSec=${seconds}s
AccuracySec=1s
Unit=agentchute-${id}.service

[Install]
WantedBy=timers.target
`,
  script: ({ id, seconds }, tick) => `#!/bin/sh
# Starts ${id} whenever it has mail, until stopped. Quoted text is meant literally.
# shellcheck disable=SC1003,SC2016
while :; do
  ${tick}
  sleep ${seconds}
done
`,
};

export function serviceText(kind: ServiceKind, service: Service): string {
  const tick = tickLine(service);
  if (/(?![\t\n])\p{Cc}/u.test(tick))
    throw new Failure("Cannot write a service: a path or the command holds a control code");
  return TEMPLATES[kind](service, tick);
}
