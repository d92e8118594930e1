import fs from 'node:fs';
import { EventLog } from '../../src/store/event-log';
import { FileRecords } from '../../src/store/records';
import { SessionStore } from '../../src/store/session-store';
import { scratch } from '../support/scratch';

test('of many writers of one key, one wins, all learn its value, and nothing else is left', async () => {
  const folder = scratch();
  const records = new FileRecords(folder.path('new/records'));

  const written = await Promise.all(Array.from({ length: 20 }, (_, n) => records.create('key', n)));

  expect(written.filter(({ created }) => created)).toHaveLength(1);
  expect(new Set(written.map(({ value }) => value))).toEqual(new Set([await records.read('key')]));
  expect(fs.readdirSync(records.folder)).toEqual(['key.json']);
  expect(fs.statSync(folder.path('new/records/key.json')).mode & 0o777).toBe(0o600);
});

test('a record from a newer Longhaul is refused by name', async () => {
  const records = new FileRecords(scratch({ 'key.json': '{"format": 99, "value": 1}' }).dir);

  await expect(records.read('key')).rejects.toThrow(/key\.json was written by a newer Longhaul/);
});

test('any session id gets a folder of its own, inside the home, on a file system that ignores case too', () => {
  const folders = ['a', 'A', '../a', '___a', '', '.', 'a'.repeat(900)].map(
    (id) => new SessionStore('/home', id).folder,
  );

  expect(new Set(folders.map((folder) => folder.toLowerCase())).size).toBe(folders.length);
  for (const folder of folders) expect(folder).toMatch(/^\/home\/sessions\/[^/]{1,100}$/);
});

test('a follower gets every event from its offset, and a torn line costs no other', async () => {
  const file = scratch().path('events.jsonl');
  const log = new EventLog(file, 'session');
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
  const log = new EventLog(scratch().path('events.jsonl'));
  for (const id of ['a', 'b', 'a']) log.emit({ type: 'message_consumed', id, text: 'The same words.' });

  const ids = [];
  for await (const event of log.read()) ids.push(event.id);

  expect(ids).toEqual(['a', 'b']);
});
