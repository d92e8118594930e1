// The README's four commands as they are written, with the real compiler, the sandbox and a real Gitea.
import fs from 'node:fs';
import path from 'node:path';
import type { BatchStatus } from '../../src/core/batch-api';
import { itemOf } from '../features/batch/batches';
import { type Gitea, startGitea } from '../support/gitea';
import { bash, type Script, text } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { until } from '../support/scratch';
import { ROOT } from './pages';
import { openPage } from './walk';

let gitea: Gitea;
const env: Record<string, string> = {};
beforeAll(async () => {
  gitea = await startGitea();
  Object.assign(env, { GITEA_TOKEN: gitea.tokens.owner, GITEA_SERVER_URL: gitea.url });
});
afterAll(() => gitea.stop());
const runtime = useRuntime(env);

const MODULES = path.join(ROOT, 'node_modules');
const SOURCES = ['api/a.ts', 'api/b.ts', 'web/c.ts', 'web/d.ts'];
const FILES = {
  ...Object.fromEntries(SOURCES.map((name) => [name, 'export const twice = (n) => n * 2;\n'])),
  'tsconfig.json': '{ "compilerOptions": { "noEmit": true, "types": [], "lib": ["es5"] } }',
  CODEOWNERS: 'web/.* @reviewer\napi/.* @owner\n',
};
const JOB = `prompt: "Work on «{{item}}».\\n{{findings}}"
items: { survey: ${MODULES}/.bin/tsc --strict }
branch: strict
allowedTools: [Bash]`;
const REVIEW = 'Say what this is for.';

const model: Script = (asked) => {
  const item = itemOf(asked);
  const last = JSON.stringify(asked.body.messages.at(-1));
  if (!item) return [text(`\`\`\`yaml\n${JOB}\n\`\`\``)];
  if (last.includes('tool_result')) return [text('Done.')];
  if (last.includes(REVIEW)) return [bash(`echo '// Doubles it.' >> ${item}`)];
  return [bash(`echo 'export const twice = (n: number) => n * 2;' > ${item}`)];
};

test('a sentence becomes a pull request for each owner, and a review is answered although the worker dies', async () => {
  const { rig } = runtime;
  const { cwd, next, git } = openPage(rig, 'README.md', { model, elsewhere: { 'npm run demo': '' } });
  // Longhaul's clone may lie in /tmp, which the sandbox hides.
  const settings = JSON.stringify({ sandbox: { filesystem: { allowRead: [`/${MODULES}`] } } });
  for (const [name, content] of Object.entries({ ...FILES, [path.join(rig.dir, '.claude/settings.json')]: settings })) {
    fs.mkdirSync(path.dirname(path.resolve(cwd, name)), { recursive: true });
    fs.writeFileSync(path.resolve(cwd, name), content);
  }
  git('add', '.');
  git('commit', '-qm', 'Add TypeScript');
  const repo = await gitea.createRepo('shop', cwd);
  git('remote', 'add', 'origin', repo.url);

  const printed = next();
  const whileRunning = <T>(what: string, probe: () => Promise<T>) =>
    until(what, () => Promise.race([probe(), printed.then((output) => Promise.reject(new Error(output)))]));
  const batch = rig.temporal.workflow.getHandle('strict');
  await whileRunning('two pull requests', async () => (await repo.api('/pulls')).length === 2);
  await whileRunning(
    'their record',
    async () => (await batch.query<BatchStatus>('status')).delivery?.counts.open === 2,
  );

  const pulls = await repo.api('/pulls');
  const filesOf = async ({ number }) => (await repo.api(`/pulls/${number}/files`)).map(({ filename }) => filename);
  const split = await Promise.all(pulls.map(filesOf));
  expect(split.map(String).toSorted()).toEqual(['api/a.ts,api/b.ts', 'web/c.ts,web/d.ts']);
  // The three that were rehearsed are not paid for again.
  expect(rig.model.requests.filter(itemOf).map(itemOf).toSorted()).toEqual(SOURCES.flatMap((name) => [name, name]));

  const { number } = pulls[split.findIndex((files) => files.includes('web/c.ts'))];
  const comments = [{ path: 'web/c.ts', new_position: 1, body: REVIEW }];
  await repo.api(`/pulls/${number}/reviews`, { event: 'COMMENT', comments }, { as: 'reviewer' });
  // The forge is polled once a minute. A new worker has not polled yet, and a new deadline has it asked at once.
  await rig.replaceWorker();
  await batch.signal('setLimits', { deadline: '6d' });
  await whileRunning('the reply', async () =>
    (await repo.api(`/issues/${number}/comments`)).some(({ body }) => body.startsWith('Longhaul pushed')),
  );
  await rig.longhaul(['cancel', 'strict']).ended;

  const output = await printed;
  expect(output).toMatch(/Rehearsed 3 of 4 items.*0 findings left/s);
  expect(fs.readFileSync(/^\/.*\.html$/m.exec(output)[0], 'utf8')).toContain('<h1>Done: no findings left');
  git('pull', '-q', '--no-rebase', '--no-edit', 'origin', ...pulls.map(({ head }) => head.ref));
  expect(git('grep', '-l', 'n: number').trim().split('\n')).toEqual(SOURCES);
  expect(git('grep', '-l', 'Doubles it')).toBe('web/c.ts\n');
});
