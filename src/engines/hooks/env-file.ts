import fs from 'node:fs';
import { ignoring } from '../../core/errors';
import type { Command } from '../../platform/commands/command-runner';
import { firstMaskIn, redacted, type Secrets } from '../../platform/secrets/redaction';
import { envFileVariable, MAX_REPLY_BYTES, type HookEnvironment } from './run-hook';

const TIMEOUT_MS = 30_000;

// The file is shell code, as in `export PATH="$PATH:bin"`. Only what it changes is printed, since output is stored.
const PRINT_CHANGES = `
for __name in $(compgen -e); do printf -v "__was_$__name" '=%s' "\${!__name}"; done
set -a; . "$CLAUDE_ENV_FILE" >&2; set +aeu
for __name in $(compgen -e); do
  __was=__was_$__name
  [ "\${!__was}" = "=\${!__name}" ] || printf '%s=%s\\0' "$__name" "\${!__name}"
done`;

const runKeyOf = (key: string): string => `${key}.hook-env`;

/** The variables that SessionStart hooks have set for later commands. The file runs once for each `key`. */
export async function variablesFromHooks(
  key: string,
  { commands, store, cwd, root, signal }: Omit<HookEnvironment, 'env'>,
): Promise<Record<string, string>> {
  const env = { CLAUDE_PROJECT_DIR: root, ...envFileVariable(store) };
  if (!fs.existsSync(env.CLAUDE_ENV_FILE)) return {};
  const runKey = runKeyOf(key);
  const command: Command = {
    script: PRINT_CHANGES,
    cwd,
    env,
    timeoutMs: TIMEOUT_MS,
    keepsStderrApart: true,
    maxOutputBytes: MAX_REPLY_BYTES,
    isUnmasked: true,
  };
  await commands.run(runKey, command, { signal, progress: () => undefined });
  const printed = await store.outputs.excerpt(runKey, MAX_REPLY_BYTES);
  const pairs = printed.split('\0').map((entry) => /^(\w+)=(.*)$/s.exec(entry) ?? []);
  return Object.fromEntries(pairs.flatMap(([, name, value = '']) => (name ? [[name, value] as const] : [])));
}

/** Takes the secrets out of what `variablesFromHooks` read and printed. The rest of the file serves a resume. */
export async function removeExportedSecrets(
  key: string,
  store: HookEnvironment['store'],
  secrets: Secrets,
): Promise<void> {
  await fs.promises.rm(store.outputs.fileOf(runKeyOf(key)), { force: true });
  const file = envFileVariable(store).CLAUDE_ENV_FILE;
  const text = await fs.promises.readFile(file, 'utf8').catch(ignoring('ENOENT'));
  if (text === undefined) return;
  const lines = redacted(text, secrets).split('\n');
  // Without some of its lines, a value that spans several would leave its quotes open.
  const isSimple = lines.every((line) => (line.match(/["']/g)?.length ?? 0) % 2 === 0);
  await fs.promises.writeFile(file, isSimple ? lines.filter((line) => !firstMaskIn(line)).join('\n') : '');
}
