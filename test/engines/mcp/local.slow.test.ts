import { version } from '../../../package.json';
import { localMock, official, pooled } from './support';

test('a call that is never answered is cancelled at its deadline, and twenty sessions go on with the same server', async () => {
  const mock = localMock();
  const { run } = pooled({ mock: { ...mock.entry, timeout: 1500 } });

  expect(await run('hang')).toMatch(/^unknown: .*within 1\.5 s/);
  await Promise.all(Array.from({ length: 20 }, () => run('pid')));

  expect(mock.calls()).toEqual(['hang', 'cancelled', ...Array(20).fill('pid')]);
  expect(mock.pids()).toHaveLength(1);
});

test("a server is told the package's version", async () => {
  const { run } = pooled({ mock: localMock({ MOCK_WHO: '1' }).entry });

  expect(await run('who')).toBe(version);
});

test('a server that has frozen is replaced', async () => {
  const mock = localMock();
  const { run } = pooled({ mock: mock.entry }, { callSeconds: 1.5, connectSeconds: 8 });

  await run('freeze');
  await mock.gone();

  expect(await run('pid')).toBe(`PID ${mock.pids()[1]}`);
});

test('a survey says why each server is down, and a server that never initialised is ended', async () => {
  const mute = localMock({ MOCK_MUTE: '1' });
  const servers = {
    mute: mute.entry,
    noisy: { command: 'sh', args: ['-c', 'yes noise | head -n 100000 >&2; echo "TOKEN is missing" >&2'] },
    absent: { command: 'no-such-program' },
    indiscreet: { command: 'sh', args: ['-c', 'echo "Bad key $KEY" >&2'], env: { KEY: '${HOME}' } },
  };

  const text = (await pooled(servers, { connectSeconds: 3 }).survey()).failures.join('\n');

  expect(text).toContain('mute could not be started: it did not answer within 3 s');
  expect(text).toMatch(/noisy could not be started[^]*noise\nTOKEN is missing/);
  expect(text).toContain('no-such-program was not found');
  expect(text).toContain('Bad key [redacted HOME]');
  expect(text.length).toBeLessThan(3000);
  await mute.gone();
});

test('a message of 11 MB is refused with its cause, and the next call works', async () => {
  const { run } = pooled({ mock: localMock().entry });

  expect(await run('flood', { megabytes: 11 })).toContain('sent a message of over 10,485,760 bytes');
  expect(await run('pid')).toMatch(/^PID/);
});

test('an idle server is ended with all that it started, and its tools stay known and callable', async () => {
  const mock = localMock({ MOCK_STUBBORN: '1' });
  const { run, session } = pooled({ mock: mock.entry }, { idleSeconds: 0.3 });
  await run('echo', { text: 'a' });
  const directory = session().directory();

  await mock.gone();

  expect(directory).toContain('- mock: change');
  expect(session().directory()).toBe(directory);
  expect(await run('echo', { text: 'b' })).toBe('ECHO b');
  await mock.gone();
});

test('server-filesystem works in the folder of the session', async () => {
  const { run, folder } = pooled({ mock: official('filesystem', '.') });
  const path = folder.path('note.txt');

  await run('write_file', { path, content: '天气 fine' });

  expect([folder.read('note.txt'), await run('read_text_file', { path })]).toEqual(['天气 fine', '天气 fine']);
});
