import { isPublicAddress } from '../../../src/platform/web/fetch-page';

test.each([
  ['unspecified', '0.0.0.0 0.1.2.3 ::'],
  ['loopback', '127.0.0.1 127.255.0.9 ::1 0:0:0:0:0:0:0:1'],
  ['private', '10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 fc00::1 fd12::1 fec0::1'],
  ['link-local', '169.254.1.1 fe80::1 fe80::1%eth0'],
  ['multicast and reserved', '224.0.0.1 240.0.0.1 255.255.255.255 192.0.0.1 198.18.0.1 ff02::1 2001:db8::1'],
  ['mapped', '::ffff:127.0.0.1 ::ffff:7f00:1 ::ffff:a9fe:101 ::7f00:1 ::ffff:0:a00:1'],
  ['tunnelled', '64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1'],
])('%s addresses are not public', (_, addresses) => {
  expect(addresses.split(' ').filter(isPublicAddress)).toEqual([]);
});

test.each(['11.0.0.1', '172.32.0.1', '100.128.0.1', '2600::1', '::ffff:11.0.0.1', '64:ff9b::b00:1'])(
  '%s is public',
  (address) => expect(isPublicAddress(address)).toBe(true),
);
