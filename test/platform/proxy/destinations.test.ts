import { allowedAddresses, parseDomain, ProxyRefusal } from '../../../src/platform/proxy/destinations';

/** Nothing is looked up or connected to. */
async function permits(
  authority: string,
  allowedDomains: string[],
  address = '203.0.113.7',
  deniedDomains: string[] = [],
) {
  const { host, port = 443 } = parseDomain(authority)!;
  const lookUp = async () => [{ address, family: 0 }];
  return allowedAddresses({ host, port }, { allowedDomains, deniedDomains }, lookUp).then(
    () => true,
    (error) => (error instanceof ProxyRefusal ? false : Promise.reject(error)),
  );
}

test.each([
  ['A.Test.', 'a.TEST', true],
  ['b.a.test', 'a.test', false],
  ['c.b.a.test', '*.a.test', true],
  ['a.test', '*.a.test', false],
  ['xa.test', '*.a.test', false],
  ['a.test:8443', 'a.test:443', false],
  ['xn--bcher-kva.test', 'bücher.test', true],
  ['a.test', '*', true],
  ['api.eu.a.test', 'api.*.a.test', true],
  ['aXtest', 'a.test', false],
])('the proxy judges %s against %s: %s', async (authority, entry, expected) => {
  expect(await permits(authority, [entry])).toBe(expected);
});

test('the proxy lets a denial win', async () => {
  expect(await permits('b.a.test', ['b.a.test:443'], undefined, ['*.a.test'])).toBe(false);
});

test.each(['127.0.0.2', '0.0.0.0', '10.1.2.3', '192.168.1.1', '::1', '::ffff:10.1.2.3', 'fd12::1', 'fe80::1'])(
  'the proxy lets a name lead to %s only by an entry with that name and port',
  async (address) => {
    expect(await permits('b.a.test', ['*', '*.a.test:443', 'b.a.test'], address)).toBe(false);
    expect(await permits('b.a.test', ['b.a.test:443'], address)).toBe(true);
  },
);

test('the proxy looks up no name that it refuses', async () => {
  const lookUp = jest.fn();
  const domains = { allowedDomains: ['a.test'], deniedDomains: [] };
  await expect(allowedAddresses({ host: 'data.b.test', port: 443 }, domains, lookUp)).rejects.toThrow(ProxyRefusal);
  expect(lookUp).not.toHaveBeenCalled();
});
