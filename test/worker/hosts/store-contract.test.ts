// What every store must do.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { SessionStore } from '../../../src/agent/state/session-store';
import { claimKey, resultKey } from '../../../src/platform/store/journal';
import { recordsIn, blobStoreIn, storageIn } from '../../../src/platform/store/storage';
import { afterTest, scratch } from '../../support/scratch';
import { useS3 } from './s3';

const s3 = useS3();
const newKey = () => randomBytes(32).toString('base64');
const files = () => ({ LONGHAUL_HOME: scratch().dir });
const bucket = () => ({ ...files(), ...s3() });

async function textsOf(events) {
  const texts = [];
  for await (const { text } of events) texts.push(text);
  return texts;
}

describe.each([
  ['files', files],
  ['S3', bucket],
])('in %s', (_, fresh) => {
  test('of many writers of one key, one wins, and all learn its value', async () => {
    const records = recordsIn(storageIn(fresh()), 'new/records');
    expect(await records.read('key')).toBeUndefined();

    const written = await Promise.all(Array.from({ length: 20 }, (_, n) => records.create('key', n)));

    expect(written.filter(({ created }) => created)).toHaveLength(1);
    expect(new Set(written.map(({ value }) => value))).toEqual(new Set([await records.read('key')]));
    expect(await records.create('key', written[0].value)).toMatchObject({ created: false });
  });

  test('a large value with any characters comes back as it was', async () => {
    const records = recordsIn(storageIn(fresh()), 'records');
    const value = { text: '😀\0\r\n\ud800'.repeat(500_000) };

    await records.create('a b+c%20.é', value);

    expect((await records.read('a b+c%20.é')).text === value.text).toBe(true);
    expect(await records.keys('a ')).toEqual(['a b+c%20.é']);
  });

  test('keys are listed by prefix, past one page, and without those of other folders', async () => {
    const storage = storageIn(fresh());
    const records = recordsIn(storage, 'records');
    const wanted = Array.from({ length: 1010 }, (_, n) => `a.${n}`);
    for (let from = 0; from < wanted.length; from += 50)
      await Promise.all(wanted.slice(from, from + 50).map((key) => records.create(key, 0)));
    await records.create('b', 0);
    for (const folder of ['records/a.inner', 'records2']) await recordsIn(storage, folder).create('a.x', 0);

    expect((await records.keys('a.')).sort()).toEqual(wanted.sort());
    expect(await recordsIn(storage, 'absent').keys('')).toEqual([]);
  });

  test.each([
    ['{"format": 99, "value": 1}', /key\.json was written by a newer Longhaul/],
    ['{"format": 1, "val', /key\.json is damaged/],
    ['null', /key\.json is damaged/],
    ['{}', /key\.json is damaged/],
  ])('the record %s is refused by name', async (content, complaint) => {
    const storage = storageIn(fresh());
    await blobStoreIn(storage, 'records').create('key.json', Buffer.from(content));

    await expect(recordsIn(storage, 'records').read('key')).rejects.toThrow(complaint);
  });

  test("a session's head is the one that was set last", async () => {
    const { latest, journal } = new SessionStore(storageIn(fresh()), 'Any / id');
    await journal.write(claimKey('opened'), true);
    expect(await latest.get()).toBeUndefined();

    for (const head of ['first', 'second']) await latest.set(head);

    expect(await latest.get()).toBe('second');
  });

  test('a reader may go on from the offset of any event, or from the end', async () => {
    const { events } = new SessionStore(storageIn(fresh()), 'session');
    const texts = Array.from({ length: 1204 }, (_, n) => String(n));
    expect(await events.end()).toBe(0);
    for (const text of texts) {
      events.emit({ type: 'notice', text });
      if (text.length === 1) await events.flush();
    }
    await events.flush();

    const offsets = [];
    for await (const { offset } of events.read()) offsets.push(offset);

    for (const at of [0, 9, 10, 1008, 1009, 1203])
      expect(await textsOf(events.read(offsets[at]))).toEqual(texts.slice(at + 1));
    expect(await events.end()).toBe(offsets.at(-1));
  });

  test('with a key, nothing stored is legible, and another key is told from a crash', async () => {
    const [place, key] = [fresh(), newKey()];
    const [before, after] = [resultKey('before'), resultKey('after')];
    const opened = (keys?: string) => new SessionStore(storageIn({ ...place, LONGHAUL_ENCRYPTION_KEY: keys }), 'id');
    await opened().journal.write(before, 'plain');
    const { journal, events } = opened(key);
    await journal.write(after, 'PRIVATE');
    events.emit({ type: 'notice', text: 'PRIVATE' });
    await events.flush();

    const raw = (name: string) => blobStoreIn(storageIn(place), 'sessions/id').get(name);
    const stored = [
      await raw('journal/after.result.json'),
      (await raw('events.jsonl')) ?? (await raw('events/0.json')),
    ];
    for (const bytes of stored) expect(bytes.toString()).not.toContain('PRIVATE');
    const rotated = opened(`${newKey()},${key}`);
    expect([await rotated.journal.read(before), await rotated.journal.read(after)]).toEqual(['plain', 'PRIVATE']);
    expect(await textsOf(rotated.events.read())).toEqual(['PRIVATE']);
    for (const other of [opened(), opened(newKey())]) {
      await expect(other.journal.read(after)).rejects.toThrow('LONGHAUL_ENCRYPTION_KEY');
      await expect(textsOf(other.events.read())).rejects.toThrow('LONGHAUL_ENCRYPTION_KEY');
    }
  });
});

/** Stands between a store and the real server. `forward` gives the server's answer. */
async function throughProxy(handle) {
  const env = bucket();
  async function relay(request, response) {
    const body = await buffer(request);
    const forward = async () => {
      const sent = http.request(`${env.AWS_ENDPOINT_URL_S3}${request.url}`, {
        method: request.method,
        headers: request.headers,
      });
      return (await once(sent.end(body), 'response'))[0];
    };
    const answer = await handle(request, forward);
    if (answer) answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    else response.destroy();
  }
  const proxy = http.createServer((request, response) => void relay(request, response));
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => proxy.close().closeAllConnections());
  return storageIn({ ...env, AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${proxy.address().port}` });
}

test('a write to S3 whose answer was lost still knows that it won', async () => {
  let writes = 0;
  const storage = await throughProxy(async ({ method }, forward) => {
    const answer = await forward();
    return method === 'PUT' && (writes += 1) === 1 ? void answer.resume() : answer;
  });

  expect(await recordsIn(storage, 'records').create('claim', 'mine')).toEqual({ value: 'mine', created: true });
  expect(writes).toBe(2);
});

test('a server that ignores the condition on a write is refused', async () => {
  const careless = http.createServer((request, response) => request.resume().on('end', () => response.end()));
  await once(careless.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => careless.close().closeAllConnections());
  const env = { ...bucket(), AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${careless.address().port}` };

  await expect(storageIn(env).bucket.assertWritesOnce()).rejects.toThrow('ignores If-None-Match');
  await expect(storageIn(bucket()).bucket.assertWritesOnce()).resolves.toBeUndefined();
});

test('a bucket that is missing or closed is not taken for an empty one, nor another address for a bucket', async () => {
  for (const wrong of [{ LONGHAUL_STORE: 's3://absent' }, { AWS_SECRET_ACCESS_KEY: 'wrong' }])
    await expect(recordsIn(storageIn({ ...bucket(), ...wrong }), 'records').read('key')).rejects.toThrow(
      'store failed at s3://',
    );
  expect(() => storageIn({ ...files(), LONGHAUL_STORE: 'gs://bucket' })).toThrow('must be like s3://bucket/prefix');
});
