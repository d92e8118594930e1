import fs from 'node:fs';
import { SessionStore } from '../../../src/agent/state/session-store';
import { FileLog } from '../../../src/platform/store/append-log';
import { EventLog } from '../../../src/platform/store/event-log';
import { claimKey } from '../../../src/platform/store/journal';
import { FileRecords } from '../../../src/platform/store/records';
import { scratch } from '../../support/scratch';

test('a record is a private file, and those who lose the race for it leave nothing', async () => {
  const folder = scratch();
  const records = new FileRecords(folder.path('new/records'));

  await Promise.all(Array.from({ length: 20 }, (_, n) => records.create('key', n)));

  expect(fs.readdirSync(records.folder)).toEqual(['key.json']);
  expect(fs.statSync(folder.path('new/records/key.json')).mode & 0o777).toBe(0o600);
});

test('any session id gets a folder of its own, inside the home, on a file system that ignores case too', () => {
  const folders = ['a', 'A', '../a', '___a', '', '.', 'a'.repeat(900)].map(
    (id) => new SessionStore({ home: '/home' }, id).folder,
  );

  expect(new Set(folders.map((folder) => folder.toLowerCase())).size).toBe(folders.length);
  for (const folder of folders) expect(folder).toMatch(/^\/home\/sessions\/[^/]{1,100}$/);
});

test('a head that was left unfinished does not hide the one before it, or spoil the next', async () => {
  const { latest, journal, folder } = new SessionStore({ home: scratch().dir }, 'session');
  await journal.create(claimKey('opened'), true);
  await latest.set('whole');
  fs.appendFileSync(`${folder}/head`, '\n{"for');
  expect(await latest.get()).toBe('whole');

  await latest.set('next', { flush: true });

  expect(await latest.get()).toBe('next');
});

test('a long run of reads lets other work in', async () => {
  const records = new FileRecords(scratch().dir);
  let hasRun = false;
  setImmediate(() => (hasRun = true));

  for (let n = 0; n < 200; n++) await records.read('key');

  expect(hasRun).toBe(true);
});

test('a follower gets every event from its offset, and a torn line costs no other', async () => {
  const file = scratch().path('events.jsonl');
  const log = new EventLog(new FileLog(file));
  log.emit({ type: 'notice', text: 'before' });
  const offset = await log.end();
  const long = { type: 'notice', text: '😀'.repeat(50_000) } as const;
  log.emit(long);
  fs.appendFileSync(file, '{"type":"not');
  log.emit({ type: 'notice', text: 'after' });

  const events = [];
  for await (const event of log.follow(offset, AbortSignal.abort())) events.push(event);

  expect(events).toMatchObject([long, { type: 'notice', text: 'after', offset: await log.end() }]);
});

test('an event that a retry logs again is read once', async () => {
  const log = new EventLog(new FileLog(scratch().path('events.jsonl')));
  for (const id of ['a', 'b', 'a']) log.emit({ type: 'message_consumed', id, text: 'The same words.' });

  const ids = [];
  for await (const event of log.read()) ids.push(event.id);

  expect(ids).toEqual(['a', 'b']);
});
