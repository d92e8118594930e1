import { stderrKey } from '../../platform/commands/command-job';
import type { Command } from '../../platform/commands/commands';
import { realPath } from '../../platform/files/real-paths';
import { isFileOnDisk, repositoryFrom } from '../../platform/git/configured-programs';
import type { CommandHandler } from './hook';
import { MAX_REPLY_BYTES, type Reply, type Run, type Site, timedOut } from './reply';

export async function runCommand(
  handler: CommandHandler,
  run: Run,
  variables: Readonly<Record<string, string>>,
  { commands, store, cwd, root, signal }: Site,
): Promise<Reply> {
  // Many hooks call git, which would run there whatever the clone's own files name.
  const isInBareRepository = repositoryFrom(await realPath(cwd), isFileOnDisk)?.isBare;
  const command: Command = {
    script: scriptOf(handler, root),
    cwd: isInBareRepository ? root : cwd,
    env: { CLAUDE_PROJECT_DIR: root, ...variables },
    stdin: `${run.input}\n`,
    timeoutMs: run.timeoutMs,
    keepsStderrApart: true,
    maxOutputBytes: MAX_REPLY_BYTES,
  };
  if (handler.async) {
    await commands.start(run.key, command, signal);
    return { kind: 'started' };
  }

  const exit = await commands.run(run.key, command, { signal, progress: () => undefined });
  const read = async (key: string): Promise<string> => (await store.outputs.excerpt(key, MAX_REPLY_BYTES)).trim();
  switch (exit.kind) {
    case 'exited':
      return { kind: 'exited', code: exit.code, stdout: await read(run.key), stderr: await read(stderrKey(run.key)) };
    case 'timed_out':
      return timedOut(run);
    case 'over_limit':
      return { kind: 'failed', why: 'its output passed the size limit' };
    case 'stopped':
      return { kind: 'interrupted' };
    case 'not_started':
      return { kind: 'failed', why: `it could not be started in ${cwd} (${exit.why})` };
    case 'unknown':
      return { kind: 'failed', why: 'its supervisor died, so its outcome is unknown' };
  }
}

function scriptOf({ command, args }: CommandHandler, root: string): string {
  if (!args) return command;
  const words = [command, ...args].map((word) => word.replaceAll('${CLAUDE_PROJECT_DIR}', () => root));
  return `exec -- ${words.map((word) => `'${word.replaceAll("'", `'\\''`)}'`).join(' ')}`;
}
