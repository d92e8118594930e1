import { execFileSync } from 'node:child_process';
import { findSkills } from '../../../../src/engines/extensions/skills';
import { machine, markdown } from './places';

const SKILLS = 'work/app/.claude/skills';
const one = (text: string | Buffer, isTrusted = true) =>
  findSkills(machine({ [`${SKILLS}/one/SKILL.md`]: text }, { isTrusted }).places);

test('a skill saved on Windows is read with all its keys', async () => {
  const keys = [
    'name: publish',
    'description: 发布文章: 博客',
    'when_to_use: When asked to post.',
    'argument-hint: [title] [tag]',
    'arguments: title tag',
    'allowed-tools: Read Bash(git commit *), Task(scout)',
    'disallowed-tools: [WebFetch]',
    'disable-model-invocation: "yes"',
    'model: Haiku',
    'context: fork',
    'licence: MIT',
  ];
  const text = `\uFEFF${markdown(keys.join('\n'), 'One\nTwo').replaceAll('\n', '\r\n')}`;
  const disk = machine({ [`${SKILLS}/post/skill.MD`]: text, [`${SKILLS}/post/references/SKILL.md`]: 'An example.' });
  expect(await findSkills(disk.places)).toEqual({
    notices: [expect.stringContaining(': licence (in ')],
    found: [
      {
        name: 'publish',
        description: '发布文章: 博客 When asked to post.',
        body: 'One\nTwo',
        file: disk.path(`${SKILLS}/post/skill.MD`),
        folder: disk.path(`${SKILLS}/post`),
        scope: 'project',
        isTrusted: true,
        argumentHint: '[title] [tag]',
        argumentNames: ['title', 'tag'],
        allowedTools: ['Read', 'Bash(git commit *)', 'Agent(scout)'],
        disallowedTools: ['WebFetch'],
        isForModel: false,
        isForUser: true,
        model: expect.stringMatching(/^claude-haiku/),
        requiredEnv: [],
        runsIn: 'general-purpose',
      },
    ],
  });
});

test('a skill in UTF-16 is read by its byte order mark', async () => {
  const { found } = await one(Buffer.from(`\uFEFF${markdown('description: 发布')}`, 'utf16le'));
  expect(found).toMatchObject([{ description: '发布', body: 'Body.' }]);
});

test('managed beats user beats project, and any skill beats a command', async () => {
  const { places } = machine({
    'managed/.claude/skills/a/SKILL.md': 'managed',
    'home/.claude/skills/a/SKILL.md': 'user',
    'home/.claude/skills/b/SKILL.md': 'user',
    'home/.claude/commands/c.md': 'command',
    [`${SKILLS}/b/SKILL.md`]: 'project',
    [`${SKILLS}/group/c/SKILL.md`]: 'project',
    'work/app/.claude/commands/git/sync.md': 'command',
  });
  const { found, notices } = await findSkills(places);
  expect(found.map(({ name, body }) => `${name} ${body}`)).toEqual([
    'a managed',
    'b user',
    'c project',
    'git:sync command',
  ]);
  expect(notices).toEqual([]);
  expect((await findSkills({ ...places, isBare: true })).found.map(({ name }) => name)).toEqual(['a']);
});

test('two skills of one name in one place are pointed out', async () => {
  const { places } = machine({ [`${SKILLS}/a/SKILL.md`]: 'A', [`${SKILLS}/b/SKILL.md`]: markdown('name: a') });
  expect(await findSkills(places)).toMatchObject({
    found: [{ body: 'A' }],
    notices: [expect.stringMatching(/b\/SKILL.md.*also named a/)],
  });
});

test('a description falls back to the first paragraph, and is capped', async () => {
  expect((await one('# Title\n\nDoes this\nand that.\n\nMore.')).found[0]?.description).toBe('Does this and that.');
  expect((await one(markdown(`description: ${'long '.repeat(900)}`))).found[0]?.description).toHaveLength(1536);
});

test.each([
  'metadata:\n  acme:\n    requires:\n      env: [USER_NAME, TOKEN]',
  'metadata: {"version":"1","acme":{"requires":{"env":["USER_NAME","TOKEN"]}}}',
  `metadata: '{"acme":{"requires":{"env":["USER_NAME","TOKEN"]}}}'`,
  'description: a: b\nmetadata:\n  a: {requires: {env: USER_NAME}}\n  b: {requires: {env: [TOKEN, USER_NAME]}}',
])('the variables that a skill needs are found in %j', async (frontmatter) => {
  expect((await one(markdown(frontmatter))).found[0]?.requiredEnv).toEqual(['USER_NAME', 'TOKEN']);
});

test('an untrusted skill grants nothing, keeps its denials, and says why', async () => {
  const text = markdown('allowed-tools: Bash\ndisallowed-tools: Edit\nhooks: {Stop: []}', 'Now: !`date`');
  expect(await one(text, false)).toMatchObject({
    found: [{ isTrusted: false, allowedTools: [], disallowedTools: ['Edit'] }],
    notices: [
      expect.stringMatching(/allowed-tools.*longhaul trust/),
      expect.stringMatching(/inline commands.*longhaul trust/),
      expect.stringMatching(/hooks.*will not run/),
    ],
  });
});

test("in the home folder, skills are the user's own", async () => {
  const { places } = machine({ 'home/.claude/skills/a/SKILL.md': markdown('allowed-tools: Bash') });
  expect(await findSkills({ ...places, root: places.userHome, isTrusted: false })).toMatchObject({
    found: [{ scope: 'user', allowedTools: ['Bash'] }],
    notices: [],
  });
});

test('a malformed allow rule is left out, but a malformed deny rule takes the skill with it', async () => {
  expect(await one(markdown('allowed-tools: Read, Bash(ls'))).toMatchObject({
    found: [{ allowedTools: ['Read'] }],
    notices: [expect.stringContaining('Bash(ls')],
  });
  expect(await one(markdown('disallowed-tools: Bash(rm'))).toEqual({
    found: [],
    notices: [expect.stringMatching(/Skipped .*SKILL.md.*Bash\(rm is malformed/)],
  });
});

test('pipes, loops, dangling links and unusable files are named, and the rest loads', async () => {
  const disk = machine({
    [`${SKILLS}/empty/SKILL.md`]: '',
    [`${SKILLS}/good/SKILL.md`]: 'Good.',
    [`${SKILLS}/huge/SKILL.md`]: 'x'.repeat(2 ** 20 + 1),
    [`${SKILLS}/open/SKILL.md`]: '---\nname: open',
    [`${SKILLS}/pipe/notes.txt`]: '',
    [`${SKILLS}/wide/SKILL.md`]: Buffer.from('Text', 'utf16le'),
  });
  execFileSync('mkfifo', [disk.path(`${SKILLS}/pipe/SKILL.md`)]);
  disk.link(`${SKILLS}/gone`, 'nowhere');
  disk.link(`${SKILLS}/loop/SKILL.md`, `${SKILLS}/loop/SKILL.md`);
  disk.link(`${SKILLS}/up`, SKILLS);
  const { found, notices } = await findSkills(disk.places);
  expect(found.map(({ name }) => name)).toEqual(['good']);
  expect(notices).toEqual(
    [
      /gone.*ENOENT/,
      /empty.*is empty/,
      /huge.*1 MB/,
      /loop.*ELOOP/,
      /open.*never ends/,
      /pipe.*regular file/,
      /wide.*UTF-8/,
    ].map((cause) => expect.stringMatching(cause)),
  );
});

test('a link may lead out of the workspace only if that is trusted', async () => {
  const disk = machine({ 'elsewhere/SKILL.md': 'Private.' });
  disk.link(`${SKILLS}/folder`, 'elsewhere');
  disk.link('work/app/.claude/commands/file.md', 'elsewhere/SKILL.md');
  expect((await findSkills(disk.places)).found.map(({ name }) => name)).toEqual(['file', 'folder']);
  const refused = expect.stringMatching(/leads out of the workspace.*longhaul trust/);
  expect(await findSkills({ ...disk.places, isTrusted: false })).toEqual({ found: [], notices: [refused, refused] });
});

test('two thousand skills all load, in order', async () => {
  const names = Array.from({ length: 2000 }, (_, index) => `s${index}`);
  const { places } = machine(Object.fromEntries(names.map((name) => [`${SKILLS}/${name}/SKILL.md`, name])));
  expect((await findSkills(places)).found.map(({ name }) => name)).toEqual(names.sort());
});
