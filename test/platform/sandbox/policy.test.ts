import fs from 'node:fs';
import { UserError } from '../../../src/core/errors';
import { seatbeltArguments } from '../../../src/platform/sandbox/seatbelt';
import { choose, requirerOf } from '../../../src/platform/sandbox/settings';
import { layer, machine, onLinux } from './confined';

const untrusted = { isTrusted: false };

test.each([
  ['on by default', [], undefined, true],
  [
    'as the nearest settings say',
    [layer('local', { enabled: false }), layer('user', { enabled: true })],
    undefined,
    false,
  ],
  ['as the flag says, over settings', [layer('user', { enabled: true })], false, false],
  ['as managed settings say, over the flag', [layer('managed', { enabled: true })], false, true],
  ['not turned off by an untrusted file', [layer('project', { enabled: false }, untrusted)], undefined, true],
  [
    'turned on by an untrusted file',
    [layer('project', { enabled: true }, untrusted), layer('user', { enabled: false })],
    undefined,
    true,
  ],
])('the sandbox is %s', (_, layers, flag, isOn) => {
  expect(choose(layers, flag).isOn).toBe(isOn);
});

const [allowing, forbidding] = [{ allowUnsandboxedCommands: true }, { allowUnsandboxedCommands: false }];

test.each([
  [[], undefined],
  [[layer('user', { enabled: true })], undefined],
  [[layer('managed', { enabled: true }), layer('user', allowing)], 'managed.json'],
  [[layer('managed', { enabled: true, ...allowing })], undefined],
  [[layer('project', allowing, untrusted), layer('user', forbidding)], 'user.json'],
  [[layer('project', forbidding, untrusted), layer('user', allowing)], 'project.json'],
])('the file that lets no command leave the sandbox is found (%#)', (layers, file) => {
  expect(requirerOf(layers)).toBe(file);
});

test('a flag that managed settings overrule gets a notice', async () => {
  expect(await machine().decide({ flag: true }, [layer('managed', { enabled: false })])).toEqual({
    sandbox: undefined,
    notices: ['managed.json keeps the sandbox off.'],
  });
});

onLinux('starting a session', () => {
  test('takes only denials from an untrusted file, and says what it left out', async () => {
    const m = machine();
    const keys = {
      somethingNew: 1,
      filesystem: { allowWrite: ['~'], denyRead: ['~/private'] },
      network: { allowedDomains: ['a.test'], deniedDomains: ['https://b.test/'] },
    };
    const { sandbox, notices } = await m.decide({}, [layer('project', keys, untrusted)]);

    expect(sandbox).toMatchObject({ allowedDomains: [], hidden: expect.arrayContaining([m.path('home/private')]) });
    expect(sandbox?.writable).not.toContain(m.path('home'));
    expect(notices).toEqual([
      expect.stringMatching(/skipped sandbox.filesystem.allowWrite, sandbox.network.allowedDomains, because/),
      expect.stringContaining('"https://b.test/"'),
    ]);
  });

  test.each([
    ['is missing', 'nowhere', /install.*bubblewrap/is],
    ['is one that the workspace supplies', 'repo/bin', /install.*bubblewrap/is],
    ['does not work', 'bin', /no namespaces here/],
  ])('is refused when bubblewrap %s', async (_, folder, why) => {
    const broken = '#!/bin/sh\necho no namespaces here >&2; exit 1';
    const m = machine({ 'bin/bwrap': broken, 'repo/bin/bwrap': broken });
    for (const file of ['bin/bwrap', 'repo/bin/bwrap']) fs.chmodSync(m.path(file), 0o755);
    const deciding = m.decide({ env: { PATH: m.path(folder) } });

    await expect(deciding).rejects.toThrow(UserError);
    await expect(deciding).rejects.toThrow(why);
    await expect(deciding).rejects.toThrow(/pass --no-sandbox/);
  });

  test('needs no bubblewrap if it can run no command', async () => {
    const m = machine();
    const { sandbox } = await m.decide({ env: { PATH: m.path('nowhere') }, runsNoCommands: true });

    expect(sandbox?.writable).toContain(m.path('repo'));
  });
});

test('a Seatbelt profile denies by default, keeps the order of the rules, and holds no path as text', () => {
  const root = '/w") (allow default';
  const rules = [
    { path: root, access: 'write' },
    { path: `${root}/.git/config`, access: 'read' },
    { path: '/home/.ssh', access: 'none' },
  ] as const;
  const args = seatbeltArguments(rules, [`${root}/.git/commondir`], [4000]);
  const paths = Object.fromEntries(args.filter((_, n) => args[n - 1] === '-D').map((pair) => pair.split('=')));
  const profile = args.at(-1)!;

  expect(profile).toMatch(/^\(version 1\)\n\(deny default\)/);
  expect(profile).not.toContain('allow default');
  expect(
    profile
      .replace(/\(param "(\w+)"\)/g, (_, name) => paths[name].replace(root, 'ROOT'))
      .split('\n')
      .slice(-7),
  ).toEqual([
    '(allow file-read-data file-write* (subpath ROOT))',
    '(allow file-read-data (subpath ROOT/.git/config))',
    '(deny file-write* (subpath ROOT/.git/config))',
    '(deny file-read-data file-write* (subpath /home/.ssh))',
    '(deny file-write* (literal ROOT/.git/commondir))',
    '(deny file-write-unlink (literal ROOT/.git))',
    '(allow network-outbound (remote ip "localhost:4000"))',
  ]);
});
