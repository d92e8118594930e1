import fc from 'fast-check';
import { z } from 'zod';
import { serversIn } from '../../src/engines/mcp/config';
import { openJson } from '../../src/platform/configuration/json-file';
import { runs, soup, unlessRefused } from './runs';

test('settings are taken if and only if they are JSON', async () => {
  const tokens = [
    '{',
    '}',
    '[',
    ']',
    ',',
    ':',
    '"a"',
    '"',
    '\\u',
    '0',
    '1',
    '-',
    '.',
    'e',
    'null',
    '//',
    '\r',
    '\v',
    '\uFEFF',
  ];
  const damaged = fc.tuple(fc.json(), fc.nat(), soup(tokens, 2)).map(([text, at, extra]) => {
    const cut = at % (text.length + 1);
    return text.slice(0, cut) + extra + text.slice(cut);
  });
  const property = fc.asyncProperty(fc.oneof(damaged, soup(tokens, 5)), async (text) => {
    const expected = await Promise.resolve(text)
      .then(JSON.parse)
      .catch(() => undefined);
    expect(await unlessRefused(() => openJson(text, 'A file')(z.unknown()))).toEqual(expected);
  });
  await fc.assert(property, runs(600));
});

test('each MCP server is found or named in a notice', () => {
  const entry = fc.oneof(
    fc.constant({ command: 'x' }),
    fc.dictionary(fc.constantFrom('type', 'command', 'url', 'args', 'env'), fc.jsonValue({ maxDepth: 1 })),
  );
  const name = fc.oneof(
    soup(undefined, 3).filter((one) => one !== '__proto__'),
    fc.constantFrom('constructor', 'toString'),
  );
  const property = fc.property(fc.dictionary(name, entry, { maxKeys: 4 }), (entries) => {
    const { found, notices } = serversIn(entries, 'a file');
    expect(found.length + notices.length).toBe(Object.keys(entries).length);
  });
  fc.assert(property, runs(300));
});
