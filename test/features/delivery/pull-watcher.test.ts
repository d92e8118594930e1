import { SimulatedGitHub } from '../../../scripts/bench/simulated-github';
import { PullWatcher } from '../../../src/features/delivery/pull-watcher';

const MINUTE_MS = 60_000;

test("200 pull requests take under a third of GitHub's hourly requests, and no red run or review is missed", async () => {
  const github = new SimulatedGitHub();
  const { forge } = github;
  const numbers: number[] = [];
  for (let at = 0; at < 200; at += 1)
    numbers.push((await forge.openPull({ head: `b${at}`, base: 'main', title: '', body: '' })).number);
  const watcher = new PullWatcher(MINUTE_MS);
  github.now = 60 * MINUTE_MS;
  let seen = [];
  for (; github.now < 240 * MINUTE_MS; github.now += MINUTE_MS) seen = await watcher.poll(forge, numbers, github.now);

  const reviewed = numbers.filter((number) => github.timeOf(number, 'review') <= github.now - MINUTE_MS);
  expect(reviewed.length).toBeGreaterThan(0);
  expect(seen.filter(({ feedback }) => feedback.length > 0).map(({ number }) => number)).toEqual(reviewed);
  expect(seen.filter(({ ci }) => ci.state === 'failed')).toHaveLength(20);
  expect(Math.max(...github.hours.map(({ all }) => all))).toBeLessThan(5000 / 3);
});
