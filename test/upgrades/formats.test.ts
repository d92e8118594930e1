// What is stored and is not in a recorded home, as each format had it. A sample is never changed or taken out.
import { SessionStore } from '../../src/agent/state/session-store';
import { savedEnvironment } from '../../src/cli/services/at-login';
import { ServiceRegistry } from '../../src/cli/services/service-registry';
import { LoginFile } from '../../src/engines/mcp/oauth';
import { ChunkLog } from '../../src/platform/store/append-log';
import { Cipher } from '../../src/platform/store/cipher';
import { PayloadCodec } from '../../src/platform/store/codecs';
import { EventLog } from '../../src/platform/store/event-log';
import { FORMAT } from '../../src/platform/store/format';
import { resultKey } from '../../src/platform/store/journal';
import { FileRecords } from '../../src/platform/store/records';
import { scratch } from '../support/scratch';

const KEYED = { LONGHAUL_ENCRYPTION_KEY: '00'.repeat(32) };
const SERVER = new URL('https://mcp.example.com/');
const NOTICE = { type: 'notice', text: 'Hello.', at: 1 };
const SEALED = {
  record: 'iUxIU0VBTAHsRiuGq9b5V0CnA75Ht1WODu7Qi3t8ALg5t0FLCDLVhAUiKLt+3HzVs2lxSzCN9y3Q+scXJPpj7z2QUTjzeSc=',
  event:
    'iUxIU0VBTAHsRiuGq9b5Vx25SHxfcv9GzVfeCt/BmXNm3TktJ5cCVlQnDAbBAanHoDXTQxOPzf+HkMBwb18hF1V7vKXKWf6IJtSvq5F5Bo/nlloCrwq4xh66YdlNGuc=',
  payload:
    'iUxIU0VBTAHsRiuGq9b5VwUTr1CS5tX0dt0cBRKTcldXTY22T3e+sC7T143N+bGHyPnx1PT14TN1exVQWi5EnrpQJjdkh441gAO/OVCExA==',
};

const storeIn = (home: string, cipher?: Cipher) => new SessionStore({ home, bucket: undefined, cipher }, 's');

async function firstOf(log: EventLog) {
  for await (const { offset: _, ...event } of log.read()) return event;
  return undefined;
}

const SAMPLES = [
  {
    what: 'a record',
    file: 'sessions/s/journal/key.result.json',
    content: '{"format":1,"value":"done"}',
    read: (home) => storeIn(home).journal.read(resultKey('key')),
    value: 'done',
  },
  {
    what: 'a head',
    file: 'sessions/s/head',
    content: '\n{"format":1,"value":"abc"}\n',
    read: (home) => storeIn(home).latest.get(),
    value: 'abc',
  },
  {
    what: 'an event',
    file: 'sessions/s/events.jsonl',
    content: '\n{"type":"notice","text":"Hello.","at":1,"format":1}\n',
    read: (home) => firstOf(storeIn(home).events),
    value: NOTICE,
  },
  {
    what: 'an event as a bucket holds it',
    file: '0.json',
    content: String.raw`{"format":1,"value":["{\"type\":\"notice\",\"text\":\"Hello.\",\"at\":1,\"format\":1}"]}`,
    read: (home) => firstOf(new EventLog(new ChunkLog(new FileRecords(home), home), 's', home)),
    value: NOTICE,
  },
  {
    what: "an MCP server's login",
    file: 'mcp-logins/db9a3c31df245c9e6c9d.json',
    content: '{"format":1,"value":{"redirectUrl":"r","client":{"client_id":"c"},"tokens":{"access_token":"t"}}}',
    read: (home) => new LoginFile(home, SERVER).read(),
    value: { redirectUrl: 'r', client: { client_id: 'c' }, tokens: { access_token: 't' } },
  },
  {
    what: 'the environment for a login',
    file: 'services/login-environment.json',
    content: '{"format":1,"value":{"LANG":"C"}}',
    read: (home) => savedEnvironment(`${home}/services/login-environment.json`),
    value: { LANG: 'C' },
  },
  {
    what: "a service's file",
    file: 'services/server.json',
    content: '{"ready":true,"attempt":1,"ports":{"port":1,"uiPort":2},"pid":3,"startedAt":"then","format":1}',
    read: (home) => new ServiceRegistry({ LONGHAUL_HOME: home }).server.latest(),
    value: expect.objectContaining({ ports: { port: 1, uiPort: 2 }, pid: 3, startedAt: 'then' }),
  },
];

describe.each(SAMPLES)('$what', ({ file, content, read, value }) => {
  test('is read', async () => {
    expect(await read(scratch({ [file]: content }).dir)).toEqual(value);
  });

  test('of a newer format is refused', async () => {
    const home = scratch({ [file]: content.replace(/"format":\d+/, `"format":${FORMAT + 1}`) });

    await expect(read(home.dir)).rejects.toMatchObject({
      name: 'UserError',
      message: expect.stringContaining(
        `newer Longhaul, in format ${FORMAT + 1}. This one reads up to format ${FORMAT}.`,
      ),
    });
  });
});

test('what is written without being a record says its format too', async () => {
  const home = scratch({ 'services/.keep': '' });
  const store = storeIn(home.dir);

  store.events.emit({ type: 'notice', text: 'Hello.' });
  store.events.echo({ type: 'notice', text: 'Again.' });
  await new ServiceRegistry({ LONGHAUL_HOME: home.dir }).server.record({ pid: 3, startedAt: 'then' });

  const lines = [...home.lines('sessions/s/events.jsonl'), home.read('services/server.json')];
  expect(lines.map((line) => JSON.parse(line).format)).toEqual([FORMAT, FORMAT, FORMAT]);
});

describe('what was encrypted', () => {
  const readers = {
    record: (bytes: Buffer) =>
      storeIn(scratch({ 'sessions/s/journal/key.result.json': bytes }).dir, Cipher.from(KEYED)).journal.read(
        resultKey('key'),
      ),
    event(bytes: Buffer) {
      const home = scratch({ 'sessions/s/events.jsonl': `\n"${bytes.toString('base64')}"\n` });
      return firstOf(storeIn(home.dir, Cipher.from(KEYED)).events);
    },
    async payload(data: Buffer) {
      const metadata = { encoding: Buffer.from('binary/encrypted') };
      const [plain] = await new PayloadCodec(KEYED).decode([{ metadata, data }]);
      return `${Buffer.from(plain.metadata.encoding).toString()} ${Buffer.from(plain.data).toString()}`;
    },
  };

  test.each([
    ['record', 'done'],
    ['event', NOTICE],
    ['payload', 'json/plain 7'],
  ])('is read, and refused in a newer layout: %s', async (kind, value) => {
    const bytes = Buffer.from(SEALED[kind], 'base64');
    expect(await readers[kind](bytes)).toEqual(value);

    bytes[7] = 99;
    await expect(readers[kind](bytes)).rejects.toThrow('written by a newer Longhaul, in format 99');
  });
});
