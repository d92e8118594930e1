import fs from 'node:fs';
import fc from 'fast-check';
import { FileLog } from '../../src/platform/store/append-log';
import { EventLog } from '../../src/platform/store/event-log';
import { FileRecords } from '../../src/platform/store/records';
import { scratch } from '../support/scratch';
import { runs, soup } from './runs';

const text = fc.oneof(soup(), fc.constantFrom('\ud83d', '\0', '\r\n', '\n{"type":"notice","text":"forged"}\n'));
const value = fc.oneof(
  text,
  fc.json().map((json) => JSON.parse(JSON.stringify(JSON.parse(json)))),
);

async function textsIn(log: EventLog, from = 0) {
  const found: { text: unknown; offset: number }[] = [];
  for await (const event of log.read(from)) found.push({ text: 'text' in event && event.text, offset: event.offset });
  return found;
}

test('a record gives back the first value that was written', async () => {
  const records = new FileRecords(scratch().dir);
  let count = 0;
  const property = fc.asyncProperty(value, value, async (first, second) => {
    const key = `key-${count++}`;
    expect(await records.create(key, first)).toEqual({ value: first, created: true });
    expect(await records.create(key, second)).toEqual({ value: first, created: false });
    expect(await records.read(key)).toEqual(first);
  });
  await fc.assert(property, runs(40));
});

test('events come back whole and in order from any of their offsets, whatever was torn between them', async () => {
  const folder = scratch();
  let count = 0;
  const property = fc.asyncProperty(
    fc.array(fc.tuple(text, fc.nat()), { minLength: 1, maxLength: 5 }),
    async (steps) => {
      const file = folder.path(`${count++}.jsonl`);
      const log = new EventLog(new FileLog(file), 's');
      for (const [words, cut] of steps) {
        log.emit({ type: 'notice', text: words });
        const whole = Buffer.from(`\n${JSON.stringify({ type: 'notice', text: words })}`);
        fs.appendFileSync(file, whole.subarray(0, cut % whole.length));
      }
      const found = await textsIn(log);
      expect(found.map((event) => event.text)).toEqual(steps.map(([words]) => words));
      expect(await textsIn(log, found[0].offset)).toEqual(found.slice(1));
    },
  );
  await fc.assert(property, runs(100));
});

test('a damaged record is an error that names its file, and never passes for a missing one', async () => {
  const folder = scratch();
  const records = new FileRecords(folder.dir);
  await records.create('whole', { claim: 'é語😀' });
  const whole = fs.readFileSync(folder.path('whole.json'));
  const cutShort = fc.nat(whole.length - 1).map((length) => whole.subarray(0, length));
  const property = fc.asyncProperty(fc.oneof(cutShort, fc.json(), soup()), async (content) => {
    folder.write('damaged.json', content);
    const error = { name: 'UserError', message: expect.stringContaining(folder.path('damaged.json')) };
    await expect(records.read('damaged')).rejects.toMatchObject(error);
  });
  await fc.assert(property, runs(200));
});

test('a line that is no event is passed over', async () => {
  const folder = scratch();
  const property = fc.asyncProperty(fc.oneof(fc.json(), soup()), async (junk) => {
    folder.write('events.jsonl', junk);
    const log = new EventLog(new FileLog(folder.path('events.jsonl')), 's');
    log.emit({ type: 'notice', text: 'real' });
    expect(await textsIn(log)).toMatchObject([{ text: 'real' }]);
  });
  await fc.assert(property, runs(200));
});
