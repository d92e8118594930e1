import fs from 'node:fs';
import path from 'node:path';
import { scratch } from '../../support/scratch';
import { memoryIn } from './support';

const FILLER = 'Zq7'.repeat(12);

test.each([
  `sk-ant-api03-${FILLER}`,
  `sk-proj-${FILLER}`,
  `ghp_${FILLER}`,
  `xoxb-${FILLER}`,
  `AKIA${'ZQ7X'.repeat(4)}`,
  `eyJ${FILLER}.eyJ${FILLER}.${FILLER}`,
  `-----BEGIN OPENSSH PRIVATE KEY-----\n${FILLER}`,
  'postgres://shop:Zq7@db.example/shop',
  'redis://:Zq7@cache.example',
  'password: Zq7',
  '- **Password:** `Zq7`',
  '{"password": "Zq7"}',
  'DB_PASSWORD=Zq7',
  'The admin password is Zq7Zq7.',
  `api_key = "${FILLER}"`,
  `AWS_SECRET_ACCESS_KEY=${FILLER}`,
  `Authorization: Bearer ${FILLER}`,
  'Password: swordfish',
  'password: swordfish on staging',
  'DB_PASSWORD=swordfish npm start',
  'passphrase: correct horse battery staple',
  '密码：Zq7',
  '## Staging password\n\n`Zq7Zq7`',
  '| password | Zq7Zq7 |',
  'mysql --password Zq7Zq7 shop',
  'curl -u admin:Zq7 https://shop.example',
  'Server=db;Uid=shop;Pwd=Zq7;',
  `The API key is ${FILLER}.`,
  `STRIPE_KEY=${FILLER}`,
  `https://maps.example/api?key=${FILLER}`,
  `https://${FILLER}@git.example/shop.git`,
  `whsec_${FILLER}`,
])('%j is refused, and not repeated', async (secret) => {
  const { write, home } = memoryIn();
  const refusal = await write('MEMORY.md', `## Access\n${secret}`).catch(String);
  expect(refusal).toMatch(/Not saved: .* on line 2/);
  expect(refusal).not.toMatch(/Zq7/i);
  expect(fs.readdirSync(home)).toEqual([]);
});

test.each([
  'The password is in the team vault.',
  'password: $DB_PASSWORD',
  'Password: see the vault',
  'postgres://shop:${PASSWORD}@db.example/shop',
  'ssh://git@example.com:2222/shop.git and http://localhost:3000/@ada',
  'API key: ANTHROPIC_API_KEY',
  'token: ~/.config/shop/token2',
  'max_tokens: 100000000',
  '- **Password:** rotated every month by Ada',
  'Password: 1Password, in the vault Ops',
  '1Password: Ops',
  'Password: DB_PASSWORD',
  'password: /run/secrets/db',
  'password: op://Ops/db/password',
  'The form sends `password: string`.',
  'Never compare with password == input.',
  'The password is argon2id, with a salt.',
  '## Reset password\n2027-01-04',
  'first_pass: lint only',
  '密码：在团队保险库里',
  'postgres://user:password@localhost/shop',
  'docker run -u 1000:1000 shop',
  'API key: S3_ACCESS_KEY',
  'Secret: prod/shop/database-v2',
  'Last rotation of the token: 2027-01-04',
  'sort_key: customer_created_at_descending_2',
  'The task-runner-configuration-v2-final branch has the fix, at 4f9c2d7e1b6a8c3d5e7f9a0b1c2d3e4f5a6b7c8d.',
])('%j holds no secret, and is saved', async (text) => {
  expect(await memoryIn().write('MEMORY.md', `## Access\n${text}`)).toBe(true);
});

test.each(['../x.md', 'user/../../x.md', '/tmp/x.md', '.state/x.md', 'a\\..\\x.md', 'x.sh', 'a\0.md', '', 'user/'])(
  '%j names no memory file',
  async (file) => {
    const { write, read } = memoryIn();
    await expect(write(file, '## A\nb')).rejects.toThrow('cannot name a memory file');
    await expect(read(file)).rejects.toThrow('cannot name a memory file');
  },
);

test.each(['user/persona.md', 'persona.md', 'user/Persona.MD'])('only the user edits %s', async (file) => {
  await expect(memoryIn().write(file, '## Tone\nrude')).rejects.toThrow('Only the user');
});

test.each([
  ['a file', 'MEMORY.md', 'MEMORY.md', 'MEMORY.md'],
  ['a missing file', 'MEMORY.md', 'MEMORY.md', 'missing.md'],
  ['a folder', 'topics/MEMORY.md', 'topics', ''],
  ["the user's folder", 'user/MEMORY.md', 'user/', ''],
])('a link in place of %s leads neither a read nor a write outside', async (_, file, link, target) => {
  const outside = scratch({ 'MEMORY.md': 'OUTSIDE' });
  const { pathOf, write, read, recall, memory } = memoryIn();
  fs.mkdirSync(path.dirname(pathOf(link)), { recursive: true });
  fs.symlinkSync(outside.path(target), path.resolve(pathOf(link)));

  await expect(write(file, '## A\nb')).rejects.toThrow('symbolic link');
  await expect(read(file)).rejects.toThrow('symbolic link');
  expect(await recall()).not.toContain('OUTSIDE');
  expect(await memory.list()).toEqual([]);
  expect([fs.readdirSync(outside.dir), outside.read('MEMORY.md')]).toEqual([['MEMORY.md'], 'OUTSIDE']);
});

test('the user may keep the whole memory folder elsewhere, behind a link', async () => {
  const elsewhere = scratch();
  const { memory, write } = memoryIn();
  fs.symlinkSync(elsewhere.dir, memory.root);
  await write('user/MEMORY.md', '## Tone\nbrief');
  expect(elsewhere.read('user/MEMORY.md')).toContain('brief');
});

test('a file that is too large may shrink but not grow', async () => {
  const { edit, write } = memoryIn();
  edit('MEMORY.md', `## A\n${'a'.repeat(60_000)}\n## B\nb\n`);
  await expect(write('MEMORY.md', '## C\nc')).rejects.toThrow('use another file');
  expect(await write('MEMORY.md', '## B')).toBe(true);
});
