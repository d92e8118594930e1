import { monitorEventLoopDelay } from 'node:perf_hooks';
import zlib from 'node:zlib';
// The built module, because it starts a thread from the file beside it.
import { fetchPage } from '../../../dist/src/platform/web/fetch-page';
import type { FetchOptions } from '../../../src/platform/web/fetch-page';
import { serve } from './server';

function get(url: string, options: Partial<FetchOptions> = {}) {
  const { signal } = new AbortController();
  return fetchPage(url, { signal, mayVisit: async () => undefined, allowsPrivate: () => true, ...options });
}

async function getBody(body: string | Buffer, headers: Record<string, string>, options?: Partial<FetchOptions>) {
  const { url } = await serve((response) => response.writeHead(200, headers).end(body));
  return (await get(url, options)).text;
}

const HTML = { 'content-type': 'text/html' };

test('HTML becomes markdown without scripts or styles, with links that start from where the redirects ended', async () => {
  const page = `<!doctype html><style>p { color: red }</style><h1>Guide</h1><script>alert(1)</script>
    <p><a href="next (2)">Next</a> <a href="javascript:go()">Go</a> <img alt="Map" src="/map.png">
    <img alt="Dot" src="data:image/png;base64,AAAA"></p><pre><code>a_b</code></pre>`;
  const { url } = await serve((response, path) =>
    path === '/' ? response.writeHead(302, { location: 'docs/' }).end() : response.writeHead(200, HTML).end(page),
  );

  expect(await get(url)).toEqual({
    url: `${url}/docs/`,
    status: 200,
    text: `# Guide\n\n[Next](${url}/docs/next%20\\(2\\)) Go ![Map](${url}/map.png) Dot\n\n\`\`\`\na_b\n\`\`\``,
  });
});

test('a base tag moves the links, and a table keeps its rows', async () => {
  const page = `<base href="https://docs.example/v2/"><table><tr><th>Key</th><th>Note</th><th>See</th></tr>
    <tr><td><p>a|b</p></td><td></td><td><a href="a">A</a></td></tr></table>`;

  expect(await getBody(page, HTML)).toBe(
    '| Key | Note | See |\n| --- | --- | --- |\n| a\\|b |  | [A](https://docs.example/v2/a) |',
  );
});

test('other text comes as it is, and so does an error page', async () => {
  const { url } = await serve((response) =>
    response.writeHead(404, { 'content-type': 'application/json' }).end('{"a": "<b>é</b>"}'),
  );

  expect(await get(url)).toMatchObject({ status: 404, text: '{"a": "<b>é</b>"}' });
});

test.each([
  ['the header', 'text/plain; charset="ISO-8859-1"', Buffer.from('café', 'latin1')],
  ['a meta tag', 'text/html', Buffer.from('<meta charset="windows-1252">café', 'latin1')],
  ['a byte order mark', 'text/plain', Buffer.from('\uFEFFcafé', 'utf16le')],
  ['the default, when it is unknown', 'text/plain; charset=nonsense', Buffer.from('café')],
])('the charset comes from %s', async (_, type, body) => {
  expect(await getBody(body, { 'content-type': type })).toBe('café');
});

test.each(['image/png', 'application/octet-stream'])('binary content is refused with its type, %s', async (type) => {
  await expect(getBody(Buffer.alloc(9), { 'content-type': type })).rejects.toThrow(`binary (${type})`);
});

test.each([
  ['gzip', zlib.gzipSync],
  ['deflate', zlib.deflateSync],
  ['br', zlib.brotliCompressSync],
])('the size limit counts the bytes after %s is undone', async (encoding, compress) => {
  const fetching = (size: number) =>
    getBody(compress('a'.repeat(size)), { 'content-encoding': encoding }, { limits: { bytes: 1000 } });

  expect(await fetching(1000)).toHaveLength(1000);
  await expect(fetching(100_000)).rejects.toThrow('over the limit of 1,000 bytes');
});

test.each(['127.0.0.1', 'localhost', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]'])(
  'the loopback host %s gets no request unless a rule names it',
  async (host) => {
    const { port, requests } = await serve((response) => response.end());

    await expect(get(`http://${host}:${port}`, { allowsPrivate: () => false })).rejects.toThrow('not a public address');
    expect(requests).toEqual([]);
  },
);

test.each([
  ['http://localhost:PORT/private', 'not a public address'],
  ['/denied', 'A rule denies it.'],
  ['ftp://127.0.0.1:PORT/', 'only http and https'],
  ['http://me:secret@127.0.0.1:PORT/', 'user name or password'],
  ['http://', 'not a full URL'],
])('a redirect to %s is judged like a first URL', async (target, cause) => {
  const { url, port, requests } = await serve((response) =>
    response.writeHead(307, { location: target.replace('PORT', String(port)) }).end(),
  );
  const fetching = get(url, {
    mayVisit: async ({ pathname }) => (pathname === '/denied' ? 'A rule denies it.' : undefined),
    allowsPrivate: ({ hostname }) => hostname === '127.0.0.1',
  });

  await expect(fetching).rejects.toThrow(cause);
  expect(requests).toHaveLength(1);
});

test('a loop of redirects ends at the limit', async () => {
  const { url, requests } = await serve((response) => response.writeHead(301, { location: '/' }).end());

  await expect(get(url, { limits: { redirects: 2 } })).rejects.toThrow('more than 2 redirects');
  expect(requests).toHaveLength(3);
});

test.each(['/silent', '/unfinished'])('the time limit ends a response that is %s', async (path) => {
  const { url } = await serve((response) => path === '/unfinished' && response.write('a'));

  await expect(get(url + path, { limits: { timeMs: 300 } })).rejects.toThrow('longer than 0.3 s');
});

test('a response that breaks off is an error, not a short page', async () => {
  const { url } = await serve((response) => response.write('half', () => response.destroy()));

  await expect(get(url)).rejects.toThrow(`Could not fetch ${url}: the server closed the connection early.`);
});

test("an abort rejects with the caller's own reason", async () => {
  const caller = new AbortController();
  const { url } = await serve(() => caller.abort(new Error('Enough.')));

  await expect(get(url, { signal: caller.signal })).rejects.toThrow(/^Enough\.$/);
});

test('a page that is too slow to convert ends at the time limit, and never holds up the event loop', async () => {
  const delays = monitorEventLoopDelay();
  delays.enable();

  await expect(getBody('<div>'.repeat(500_000), HTML, { limits: { timeMs: 3000 } })).rejects.toThrow('longer than 3 s');

  delays.disable();
  expect(delays.max / 1e6).toBeLessThan(1500);
});

test('a page that grows past the size limit as markdown is refused', async () => {
  const page = `<base href="/${'a'.repeat(500)}/">${'<a href="b">c</a>'.repeat(20)}`;

  await expect(getBody(page, HTML, { limits: { bytes: 1000 } })).rejects.toThrow('markdown is over the size limit');
});
