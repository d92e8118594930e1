import { serve } from '../../platform/web/server';
import { call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { answers, ATTENDED, decide, hooked, waiting } from './support';

const runtime = useRuntime();

const fetch = (url: string, more: object = {}) => call('WebFetch', { url, ...more });

function site() {
  return serve((response, url) => {
    if (url.startsWith('/to/')) return response.writeHead(302, { location: decodeURIComponent(url.slice(4)) }).end();
    if (url === '/long')
      return response.writeHead(200, { 'content-type': 'text/plain' }).end(`${'a'.repeat(30_000)}END`);
    return response
      .writeHead(url === '/page' ? 200 : 404, { 'content-type': 'text/html' })
      .end('<h1>Title</h1><script>hidden()</script><p>Some <b>words</b></p>');
  });
}
const via = (from: { url: string }, to: string) => `${from.url}/to/${encodeURIComponent(to)}`;

test('a page of an allowed host comes as markdown, and a long one in parts', async () => {
  const { url } = await site();
  const script = rounds([
    fetch(via({ url }, '/page')),
    fetch(`${url}/gone`),
    fetch(`${url}/long`),
    fetch(`${url}/long`, { offset: 30_000 }),
  ]);

  const { model } = await runtime.run(script, { allowedTools: ['WebFetch(domain:127.0.0.1)'] });

  expect(model.resultOf(0, 0)).toEqual({ text: `200 ${url}/page\n\n# Title\n\nSome **words**`, isError: false });
  expect(model.resultOf(0, 1)).toEqual({ text: expect.stringMatching(/^404 /), isError: true });
  expect(model.resultOf(0, 2).text).toMatch(/a\n\n\[There is more.*offset=30000\.\]$/);
  expect(model.resultOf(0, 3).text).toBe(`200 ${url}/long\n\nEND`);
});

test.each([
  [{}, 'localhost'],
  [{ disallowedTools: ['WebFetch(domain:localhost)'] }, 'denies'],
  [{ permissionMode: 'bypassPermissions', sandbox: false }, 'not a public address'],
])('with %j, a redirect to a host that no rule names is not followed', async (scenario, cause) => {
  const [first, second] = [await site(), await site()];
  const script = rounds([fetch(via(first, `http://localhost:${second.port}/page`))]);

  const { model } = await runtime.run(script, { allowedTools: ['WebFetch(domain:127.0.0.1)'], ...scenario });

  expect(model.resultOf(0)).toEqual({ text: expect.stringContaining(cause), isError: true });
  expect([first.requests.length, second.requests.length]).toEqual([1, 0]);
});

test('nothing is fetched before approval, and an approval does not open a private address', async () => {
  const { url, requests } = await site();
  const session = await runtime.start(rounds([fetch(`${url}/page`)]), ATTENDED);

  await decide(session, (await waiting(session))[0], 'allow');
  await session.result();

  expect(session.model.resultOf(0).text).toContain('The rule WebFetch(domain:127.0.0.1) would allow it');
  expect(requests).toEqual([]);
});

test("in dontAsk, a hook's allow gets a fetch past the rules, as far as the check of the address", async () => {
  const { url } = await site();

  const { model } = await runtime.run(rounds([fetch(`${url}/page`)]), {
    ...hooked({ PreToolUse: answers('PreToolUse', { permissionDecision: 'allow' }) }),
    permissionMode: 'dontAsk',
  });

  expect(model.resultOf(0).text).toContain('not a public address');
});
