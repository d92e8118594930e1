import fs from 'node:fs';
import path from 'node:path';
import { project } from '../../support/project';
import { type Asked, bash, type Reply, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';

type Agent = (item: string, asked: Asked) => Reply | Promise<Reply>;

export const itemOf = ({ body }: Asked) => /Work on «(.*?)»/.exec(JSON.stringify(body.messages[0]))?.[1] ?? '';

/** An agent that runs an item's first command and says that it is done. Sent back to repair, it runs the second. */
export const running =
  (commands: Record<string, string[]> = {}): Agent =>
  (item, { round, shown }) => {
    const command = (commands[item] ?? [`echo ${item} > ${item}.txt`])[round];
    const isDue = round === 0 || shown.includes('Other work was merged');
    return [command && isDue ? bash(command) : text(`Did ${item}.`)];
  };

export function useBatches() {
  const runtime = useRuntime();
  let count = 0;

  /** Drives the batch `id` through the command line, from the repository of `home`. */
  function follow(home: Awaited<ReturnType<typeof project>>, args: string[], id = `batch-${(count += 1)}`) {
    const { rig } = runtime;
    const cli = (...words: string[]) => rig.longhaul(words, { cwd: home.dir }).ended;
    const workflow = rig.temporal.workflow.getHandle(id);
    afterTest(() => workflow.terminate().catch(() => undefined));
    const ended = cli('batch', ...args, '--batch-id', id, '--output-format', 'json').then((run) => ({
      ...run,
      ...JSON.parse(run.stdout),
    }));
    const status = () => workflow.query('status').catch(() => undefined);
    return {
      ...home,
      id,
      cli,
      workflow,
      ended,
      when: (what: string, holds) => until(what, () => status().then((now) => now && holds(now) && now), 60_000),
      asked: (item: string) => rig.model.requests.filter((asked) => itemOf(asked) === item),
      subjects: () => home.sh('git log --reverse --format=%s main..result').split('\n').filter(Boolean),
      keptRefs: () => home.sh("git for-each-ref --format='%(refname)' refs/longhaul").split('\n').filter(Boolean),
      worktrees: () => [
        ...['worktrees', 'pools'].flatMap((folder) =>
          fs.readdirSync(path.join(rig.home, folder)).filter((name) => name.startsWith(`${id}-`)),
        ),
        ...home.sh('git worktree list').split('\n').slice(1),
      ],
    };
  }

  return {
    runtime,
    follow,
    start: async (job, agent: Agent = running(), { files = { 'a.md': 'a\n' }, flags = [], before = '' } = {}) => {
      const home = await project(files);
      home.sh(before);
      const branch = job.isolation === 'none' ? undefined : 'result';
      const defaults = {
        prompt: 'Work on «{{item}}».',
        branch,
        commitMessage: branch && '{{item}}',
        allowedTools: ['Bash'],
        verifyAttempts: 1,
      };
      // Through that folder, a job's commands and the test hear of each other.
      const grant = JSON.stringify(job).includes('$OUTER') ? ['Edit(/$OUTER/**)'] : [];
      const allowedTools = [...(job.allowedTools ?? defaults.allowedTools), ...grant];
      home.outer.write(
        'job.json',
        JSON.stringify({ ...defaults, ...job, allowedTools }).replaceAll('$OUTER', home.outer.dir),
      );
      runtime.rig.model.play((asked) => agent(itemOf(asked), asked));
      return follow(home, [home.outer.path('job.json'), ...flags]);
    },
  };
}

/** By item, its status and its reason in one line. */
export const outcomes = ({ items }) =>
  Object.fromEntries(items.map(({ item, status, reason }) => [item, `${status}: ${reason}`]));

export const like = (pattern: RegExp) => expect.stringMatching(pattern);
