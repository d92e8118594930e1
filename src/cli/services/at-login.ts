import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { userHomeOf } from '../../agent/settings/layers';
import type { Environment } from '../../core/environment';
import { ignoring, UserError } from '../../core/errors';
import { hasCredentials, reachesClaude } from '../../platform/configuration/provider';
import { longhaulHome } from '../../platform/configuration/variables';
import { digest } from '../../platform/files/digest';
import { overwrite } from '../../platform/store/files';
import { asRecord, refuseNewer } from '../../platform/store/format';
import { accessSettings, COMMAND_LINE, optionalAccess, workerEnvironment } from './environment';
import { findTemporalCli } from './temporal-cli';

/** What starts the services at login: a unit that holds no secret, and a private file with their environment. */
export class AtLogin {
  readonly unit: LoginUnit;
  readonly environmentFile: string;

  constructor(private readonly env: Environment) {
    this.unit = unitFor(env);
    this.environmentFile = path.join(longhaulHome(env), 'services', 'login-environment.json');
  }

  get isInstalled(): boolean {
    return existsSync(this.unit.file);
  }

  /** Throws if a unit would be of no use, or could not be written. */
  assertPossible(): void {
    const { env } = this;
    if (env.TEMPORAL_ADDRESS) {
      throw new UserError(
        "--at-login starts Longhaul's own server, but TEMPORAL_ADDRESS names another. Unset it, or have your service manager run `longhaul worker`.",
      );
    }
    if (!hasCredentials(env))
      throw new UserError('--at-login saves the key for the worker, and there is none. Set ANTHROPIC_API_KEY.');
    this.unitText();
  }

  async install(notify: (line: string) => void): Promise<void> {
    const { env } = this;
    const { file, link } = this.unit;
    // A shell's temporary folder may not survive a reboot, and a unit's PATH will not lead to the Temporal CLI.
    const saved = {
      ...workerEnvironment(env),
      TMPDIR: undefined,
      TEMPORAL_CLI_PATH: await findTemporalCli(env, notify),
    };
    await overwrite(this.environmentFile, asRecord(saved), true);
    await fs.mkdir(path.dirname(link ?? file), { recursive: true });
    await overwrite(file, this.unitText(), true);
    // This is all that `systemctl enable` does, and it works where no user manager is running.
    if (link) await fs.symlink(file, link).catch(ignoring('EEXIST'));
  }

  /** False if there was nothing to remove. */
  async uninstall(): Promise<boolean> {
    const files = [this.unit.link ?? [], this.unit.file, this.environmentFile].flat();
    const removed = await Promise.all(files.map((file) => fs.unlink(file).then(() => true, ignoring('ENOENT'))));
    return removed.includes(true);
  }

  /** Whether the next login would bring up this Node and this Longhaul, with this shell's key if it has one. */
  async isCurrent(): Promise<boolean> {
    const { env } = this;
    const saved = await savedEnvironment(this.environmentFile).catch(() => undefined);
    if (!saved || !existsSync(saved.TEMPORAL_CLI_PATH ?? '')) return false;
    const optional = new Map(optionalAccess(saved));
    const hasSameKeys =
      isDeepStrictEqual(accessSettings(saved), accessSettings(env)) &&
      optionalAccess(env).every(([key, settings]) => optional.get(key) === settings);
    const hasNone = !hasCredentials(env) || (reachesClaude(saved) && !reachesClaude(env));
    return (hasSameKeys || hasNone) && (await fs.readFile(this.unit.file, 'utf8')) === this.unitText();
  }

  private unitText(): string {
    const needs = this.environmentFile;
    const command = [process.execPath, COMMAND_LINE, 'up', '--saved-environment', needs];
    return this.unit.render({ command, needs });
  }
}

export async function savedEnvironment(file: string): Promise<Environment> {
  const record = await fs
    .readFile(file, 'utf8')
    .then((text) => JSON.parse(text) as { format?: number; value?: Environment } | null)
    // The parser's own message would quote the file, and so the key.
    .catch(() => null);
  refuseNewer(record?.format, file);
  if (!record?.value) throw new UserError(`${file} is missing or damaged. Run \`longhaul up --at-login\` again.`);
  return record.value;
}

// The files by which systemd and launchd are told to run a command at login.

const RETRY_SECONDS = 10;

interface LoginTask {
  readonly command: readonly string[];
  /** Once this file is gone, the command is not tried again. */
  readonly needs: string;
}

interface LoginUnit {
  readonly file: string;
  /** A link to `file` that enables it. */
  readonly link?: string;
  /** What the user should know of when it runs. */
  readonly caveat: string;
  render(task: LoginTask): string;
}

/** Each LONGHAUL_HOME has a unit of its own. */
export function unitFor(env: Environment, platform = process.platform): LoginUnit {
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
