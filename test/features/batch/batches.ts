import fs from 'node:fs';
import path from 'node:path';
import { type Gitea, startGitea } from '../../support/gitea';
import { project } from '../../support/project';
import { type Asked, bash, type Reply, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';

type Agent = (item: string, asked: Asked) => Reply | Promise<Reply>;
type Home = Awaited<ReturnType<typeof project>>;

interface Setup {
  files?: Record<string, string>;
  /** A script that is run in the repository first. */
  before?: string;
}

export const itemOf = ({ body }: Asked) => /Work on «(.*?)»/.exec(JSON.stringify(body.messages[0]))?.[1] ?? '';

/** Every batch makes `pools`, so a wrong path fails. Only its first item makes `worktrees`. */
function checkoutNames(checkouts: string): string[] {
  const worktrees = path.join(checkouts, 'worktrees');
  return [
    ...(fs.existsSync(worktrees) ? fs.readdirSync(worktrees) : []),
    ...fs.readdirSync(path.join(checkouts, 'pools')),
  ];
}

/** An agent that runs an item's first command and says that it is done. Sent back to repair, it runs the second. */
export const running =
  (commands: Record<string, string[]> = {}): Agent =>
  (item, { round, shown }) => {
    const command = (commands[item] ?? [`echo ${item} > ${item}.txt`])[round];
    const isDue = round === 0 || shown.includes('Other work was merged');
    return [command && isDue ? bash(command) : text(`Did ${item}.`)];
  };

/** A Gitea for the whole file, and a runtime that has its owner's token. */
export function useRuntimeWithGitea() {
  const gitea = {} as Gitea;
  const env: Record<string, string> = {};
  beforeAll(async () => {
    Object.assign(gitea, await startGitea());
    env.GITEA_TOKEN = gitea.tokens.owner;
  });
  afterAll(() => gitea.stop());
  return { gitea, runtime: useRuntime(env) };
}

export function useBatches(env: Record<string, string> = {}) {
  const runtime = useRuntime(env);
  let count = 0;
  const newId = () => `batch-${(count += 1)}`;

  /** Makes a repository, with the whole job in a file beside it, and has `agent` answer for the model. */
  async function prepare(job, agent: Agent, { files = { 'a.md': 'a\n' }, before }: Setup) {
    const home = await project(files);
    if (before) home.sh(before);
    const branch = job.isolation === 'none' ? undefined : 'result';
    const defaults = {
      prompt: 'Work on «{{item}}».',
      branch,
      commitMessage: branch && '{{item}}',
      verifyAttempts: 1,
      lessons: false,
    };
    // Through that folder, a job's commands and the test hear of each other.
    const grant = JSON.stringify(job).includes('$OUTER') ? ['Edit(/$OUTER/**)'] : [];
    const allowedTools = [...(job.allowedTools ?? ['Bash']), ...grant];
    const whole = JSON.stringify({ ...defaults, ...job, allowedTools });
    home.outer.write('job.json', whole.replaceAll('$OUTER', home.outer.dir));
    runtime.rig.model.play((asked) => agent(itemOf(asked), asked));
    return home;
  }

  function batchIn(home: Home, id: string) {
    const { rig } = runtime;
    const workflow = rig.temporal.workflow.getHandle(id);
    afterTest(() => workflow.terminate().catch(() => undefined));
    const status = () => workflow.query('status').catch(() => undefined);
    return {
      ...home,
      id,
      workflow,
      cli: (...words: string[]) => rig.longhaul(words, { cwd: home.dir }).ended,
      when: (what: string, holds) => until(what, () => status().then((now) => now && holds(now) && now), 60_000),
      asked: (item: string) => rig.model.requests.filter((asked) => itemOf(asked) === item),
      subjects: () => home.sh('git log --reverse --format=%s main..result').split('\n').filter(Boolean),
      keptRefs: () => home.sh("git for-each-ref --format='%(refname)' refs/longhaul").split('\n').filter(Boolean),
      worktrees: () => [
        ...checkoutNames(rig.checkouts).filter((name) => name.startsWith(`${id}-`)),
        ...home.sh('git worktree list').split('\n').slice(1),
      ],
    };
  }

  /** Runs `longhaul batch` in the repository. `ended` has its exit code and its JSON, also if the batch pauses. */
  function follow(home: Home, args: string[], id = newId()) {
    const batch = batchIn(home, id);
    const run = batch.cli('batch', ...args, '--batch-id', id, '--output-format', 'json');
    return { ...batch, ended: run.then((ended) => ({ ...ended, ...JSON.parse(ended.stdout) })) };
  }

  /** Sends an input through the client. `ended` is the workflow's result. */
  async function send(home: Home, input) {
    const batch = batchIn(home, newId());
    const ended = (await runtime.rig.client.batch({ approvalTimeout: '0s', ...input }, batch.id)).result();
    ended.catch(() => undefined);
    return { ...batch, ended };
  }

  return {
    runtime,
    follow,
    send,
    /** Starts a job as a user would: from the command line, and in the sandbox. */
    start: async (job, agent = running(), { flags = [], ...setup }: Setup & { flags?: string[] } = {}) => {
      const home = await prepare(job, agent, setup);
      return follow(home, [home.outer.path('job.json'), ...flags]);
    },
    /** The cheaper way: through the client, and in the sandbox only if the job says so. */
    submit: async (job, agent = running(), setup: Setup = {}) => {
      const home = await prepare({ sandbox: false, ...job }, agent, setup);
      return send(home, { ...JSON.parse(home.outer.read('job.json')), cwd: home.dir });
    },
  };
}

/** By item, its status and its reason in one line. */
export const outcomes = ({ items }) =>
  Object.fromEntries(items.map(({ item, status, reason }) => [item, `${status}: ${reason}`]));

export const like = (pattern: RegExp) => expect.stringMatching(pattern);
