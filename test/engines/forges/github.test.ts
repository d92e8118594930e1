import { RateLimited } from '../../../src/engines/forges/forge';
import { Forges } from '../../../src/engines/forges/forges';
import { startGitHub } from '../../support/github';
import { afterTest } from '../../support/scratch';
import { checkout, fakeClock, otherHost } from './checkout';

const NEW_PULL = { head: 'work', base: 'main', title: 'Renew', body: 'Why.' };
const MINUTE_MS = 60_000;

async function begin() {
  const [local, clock] = [checkout(), fakeClock()];
  const github = await startGitHub(local.dir, () => clock.now());
  afterTest(async () => {
    await github.stop();
    expect(github.violations).toEqual([]);
  });
  const forges = new Forges(github.env, clock);
  const answerOnce = (route: string, answer: ReturnType<typeof github.intercept>) => {
    let isDue = true;
    github.intercept = (asked) => (isDue && asked === route ? ((isDue = false), answer) : undefined);
  };
  return { local, clock, github, answerOnce, forge: await forges.open(github.url) };
}

test('230 pull requests cost three requests, and none that counts while nothing changes', async () => {
  const { github, forge, clock } = await begin();
  const numbers = Array.from({ length: 230 }, (_, at) => github.addPull({ head: `b${at}`, base: 'main' }).number);
  clock.at += MINUTE_MS;
  const statuses = () => github.requests.splice(0).map(({ status }) => status);

  const first = await forge.pulls(numbers);
  expect([first.length, statuses()]).toEqual([230, [200, 200, 200]]);
  expect([await forge.pulls(numbers), statuses()]).toEqual([first, [304, 304, 304]]);

  github.add(7, 'comments', 'reviewer', { body: 'One thing.' });
  const changed = (await forge.pulls(numbers)).filter(({ revision }, at) => revision !== first[at]?.revision);
  expect([changed.map(({ number }) => number), statuses()]).toEqual([[7], [304, 304, 200]]);
  // Another comment within that second would leave its time as it is.
  expect((await forge.pulls([7]))[0]?.revision).not.toBe(changed[0]?.revision);
});

test('a comment that begins a new page is found, though the pages before it are as they were', async () => {
  const { github, forge } = await begin();
  github.addPull(NEW_PULL);
  for (let at = 0; at < 100; at += 1) github.add(1, 'comments', 'reviewer', { body: `Comment ${at}` });
  await forge.feedback(1);

  await forge.comment(1, { body: 'Done.', marker: 'reply' });
  await forge.comment(1, { body: 'Done.', marker: 'reply' });

  expect(github.pullAt(1).comments).toHaveLength(101);
});

test('a write whose reply is lost is not tried again, and is found when it is repeated', async () => {
  const { github, forge, answerOnce } = await begin();
  const reply = { body: 'x'.repeat(70_000), marker: 'reply' };

  answerOnce('POST /pulls', 'lose');
  await expect(forge.openPull(NEW_PULL)).rejects.toThrow('got no answer');
  expect(await forge.openPull(NEW_PULL)).toMatchObject({ number: 1 });
  answerOnce('POST /issues/{issue_number}/comments', 'lose');
  await expect(forge.comment(1, reply)).rejects.toThrow('got no answer');
  await forge.comment(1, reply);

  expect(github.requests.filter(({ route }) => route.startsWith('POST'))).toHaveLength(2);
  expect(String(github.pullAt(1).comments[0]?.body).length).toBeLessThan(65_536);
});

test.each([
  ['retry-after', 429, 'Slow down.', () => ({ 'retry-after': '90' }), 90_000],
  [
    'the hourly limit',
    403,
    'No.',
    (now: number) => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': `${Math.floor(now / 1000) + 600}` }),
    600_000,
  ],
  ['a secondary limit', 403, 'You have exceeded a secondary rate limit.', () => ({}), MINUTE_MS],
  ['haste', 422, 'Pull request was submitted too quickly', () => ({}), MINUTE_MS],
])('%s says how long to wait, and nothing is sent meanwhile', async (_, status, message, headersAt, waitMs) => {
  const { github, forge, clock, answerOnce } = await begin();
  answerOnce('POST /pulls', [status, { message }, headersAt(clock.at)]);

  await expect(forge.openPull(NEW_PULL)).rejects.toMatchObject({ name: 'RateLimited', waitMs });
  const { length: sent } = github.requests;
  clock.at += waitMs - 1;
  await expect(forge.pulls([1])).rejects.toEqual(new RateLimited(1));
  expect(github.requests).toHaveLength(sent);

  clock.at += 1;
  expect(await forge.openPull(NEW_PULL)).toMatchObject({ number: 1 });
});

test('writes are a second apart, and stop short of 500 an hour', async () => {
  const { forge, clock } = await begin();
  const began = clock.at;

  await Promise.all(Array.from({ length: 400 }, () => forge.addLabels(1, ['chore'])));

  expect(clock.at - began).toBe(399_000);
  await expect(forge.addLabels(1, ['chore'])).rejects.toMatchObject({ waitMs: 60 * MINUTE_MS - 399_000 });
});

test('a token that may push but may not open pull requests is refused, and a refusal never quotes it', async () => {
  const { github, forge, answerOnce } = await begin();
  answerOnce('POST /pulls', [403, { message: `Resource not accessible by ${github.token}` }]);

  await expect(forge.checkAccess()).rejects.toThrow(/may not open and answer.*not accessible by \[redacted/);
  expect(github.pulls).toEqual([]);
});

test("check runs count beside statuses, and a job's log is fetched without the token", async () => {
  const { github, forge, local } = await begin();
  const log = `2026-12-01T10:00:00.1Z \x1b[31mnot ok 3\x1b[0m\n2026-12-01T10:00:00.2Z token=${github.token}\n`;
  const storage = await otherHost(() => [200, log]);
  const run = (name: string, conclusion: string | null, output = {}) => ({
    name,
    conclusion,
    status: conclusion ? 'completed' : 'queued',
    output: { annotations_count: 0, ...output },
  });
  const verdictOn = (...runs: ReturnType<typeof run>[]) => (
    (github.checkRuns[local.base] = runs),
    forge.ci(local.base)
  );
  github.jobs.push(
    ...['test', 'mended'].map((name) => ({ commit: local.base, name, logUrl: `${storage.url}/${name}` })),
  );

  expect(await verdictOn(run('a', 'success'), run('b', 'skipped'))).toMatchObject({ state: 'passed' });
  expect(await verdictOn(run('a', 'success'), run('b', 'cancelled'))).toMatchObject({
    state: 'pending',
    isRunning: false,
  });
  const failed = run('test', 'failure', { title: '1 failed', summary: 'See below.', annotations_count: 1 });
  expect(await verdictOn(failed, run('b', null))).toMatchObject({
    state: 'failed',
    isRunning: true,
    failures: [{ name: 'test' }],
  });

  expect(await forge.ciLog(local.base)).toBe(
    'test failed.\n1 failed\nSee below.\na.js:3: Unused.\n\nThe log of test:\nnot ok 3\ntoken=[redacted FORGE_TOKEN]',
  );
  expect(storage.seen.map(({ authorization }) => authorization)).toEqual([undefined]);
});

test('neither a link to the next page nor a redirect leads to another host', async () => {
  const { github, forge, answerOnce } = await begin();
  const other = await otherHost(() => [200, '[]']);
  github.addPull(NEW_PULL);

  answerOnce('GET /pulls', [200, [], { link: `<${other.url}/pulls?state=all&page=1>; rel="next"` }]);
  expect(await forge.findPull('work')).toMatchObject({ number: 1 });
  answerOnce('GET /pulls', [301, {}, { location: other.url }]);
  await expect(forge.findPull('work')).rejects.toThrow('may have moved');

  expect(other.seen).toEqual([]);
});
