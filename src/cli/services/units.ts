// The files by which systemd and launchd are told to run a command at login.
import path from 'node:path';
import { userHomeOf } from '../../agent/settings/layers';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { longhaulHome } from '../../platform/configuration/home';
import { digest } from '../../platform/files/digest';

const RETRY_SECONDS = 10;

export interface LoginTask {
  readonly command: readonly string[];
  /** Once this file is gone, the command is not tried again. */
  readonly needs: string;
}

export interface Unit {
  readonly file: string;
  /** A link to `file` that enables it. */
  readonly link?: string;
  /** What the user should know of when it runs. */
  readonly caveat: string;
  render(task: LoginTask): string;
}

/** Each LONGHAUL_HOME has a unit of its own. */
export function unitFor(env: Environment, platform = process.platform): Unit {
  const id = digest(longhaulHome(env)).slice(0, 12);
  if (platform === 'darwin') {
    const label = `longhaul.${id}`;
    return {
      file: path.join(userHomeOf(env), 'Library/LaunchAgents', `${label}.plist`),
      caveat: 'After a reboot, sessions go on once you have logged in.',
      render: (task) => launchdAgent(label, task),
    };
  }
  const { XDG_CONFIG_HOME = '' } = env;
  const config = path.isAbsolute(XDG_CONFIG_HOME) ? XDG_CONFIG_HOME : path.join(userHomeOf(env), '.config');
  const name = `longhaul-${id}.service`;
  return {
    file: path.join(config, 'systemd/user', name),
    link: path.join(config, 'systemd/user/default.target.wants', name),
    caveat: 'To have them start at boot and outlast a logout, run `loginctl enable-linger`.',
    render: systemdUnit,
  };
}

function systemdUnit({ command, needs }: LoginTask): string {
  const literal = (text: string): string => onOneLine(text).replaceAll('%', '%%');
  const word = (text: string): string => `"${literal(text).replace(/["\\]/g, '\\$&').replaceAll('$', '$$$$')}"`;
  // Systemd refuses a program whose own path has a quote or a backslash, but takes any argument.
  const words = ['/bin/sh', '-c', 'exec "$@"', 'longhaul', ...command];
  return `# Written by \`longhaul up --at-login\`. \`longhaul down --at-login\` removes it.
[Unit]
Description=Longhaul's server and worker
ConditionPathExists=${literal(needs)}

[Service]
ExecStart=${words.map(word).join(' ')}
# The command returns once the services are ready, and they must outlive it.
RemainAfterExit=yes
Restart=on-failure
RestartSec=${RETRY_SECONDS}
# Otherwise one command that runs out of memory would stop every session.
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

function launchdAgent(label: string, { command }: LoginTask): string {
  const string = (text: string): string =>
    `<string>${onOneLine(text).replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</string>`;
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>${string(label)}
  <key>ProgramArguments</key>
  <array>
    ${command.map(string).join('\n    ')}
  </array>
  <key>RunAtLoad</key><true/>
  <key>AbandonProcessGroup</key><true/>
</dict>
</plist>
`;
}

function onOneLine(text: string): string {
  if (!/\p{Cc}/u.test(text)) return text;
  throw new UserError(`${JSON.stringify(text)} has a control character, which a unit cannot hold. Use another path.`);
}
