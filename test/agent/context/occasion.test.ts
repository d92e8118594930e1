import { systemPrompt } from '../../../src/agent/context/system-prompt';
import { defaultSettings } from '../../../src/agent/settings/settings';
import { audienceUnder, givenTools, hasDecidingHooks, offerOf } from '../../../src/agent/tools/offer';
import { builtInTools, ToolRegistry } from '../../../src/agent/tools/tool-registry';
import { READING_TOOLS } from '../../../src/engines/extensions/agent-types';
import { hiddenTools, policyOf, withRules } from '../../../src/engines/permissions/policy';
import { scratch } from '../../support/scratch';

const ROOT = { rootId: 'session', rootRunId: 'run', depth: 0 };
const ITEM = { ...ROOT, rootRunId: 'batch' };
const ALWAYS = ['Agent', 'Bash', 'Glob', 'Grep', 'MemoryRead', 'Progress', 'Read', 'SendMessage'];
const ALWAYS_TOO = ['TaskStop', 'TaskWait', 'TodoWrite'];

/** What a session is shown. Nobody is there unless it says so. */
async function shownTo({ mode = 'default', allow, ask, deny, canAsk = false, isChat = false, ...more } = {}) {
  const { skills = [], only, switches = {}, ...overrides } = more;
  const { dir } = scratch();
  const bare = await policyOf([], { root: dir, userHome: dir, home: dir, outputFolders: [] });
  const origin = { scope: 'flags', source: 'flags', base: dir, isTrusted: true };
  const policy = { ...(await withRules(bare.policy, { allow, ask, deny }, origin)).policy, mode, switches };
  const all = new ToolRegistry(await builtInTools()).definitions;
  const names = all.map(({ name }) => name);
  const absent = ['ToolSearch', ...(mode === 'plan' ? [] : ['ExitPlanMode']), ...hiddenTools(policy, names)];
  const given = all.filter(({ name }) => !absent.includes(name) && (only?.includes(name) ?? true));
  const common = { runId: 'run', lineage: ROOT, hooks: [], allowlists: [], options: {}, settings: defaultSettings() };
  const setup = { ...common, policy, model: {}, cheapModel: {}, hasMemory: true, ...overrides };
  const audience = audienceUnder(policy, { canAsk, isChat });
  const offer = offerOf(given, setup, { skills, agents: [] }, audience);
  const system = systemPrompt({ ...setup, ...audience, ...offer, hasDecidingHooks: hasDecidingHooks(setup) });
  const offered = offer.tools.map(({ name }) => name);
  return { ...offer, system, offered, given, lacking: names.filter((name) => !offered.includes(name)) };
}

const GRANTING_SKILL = { isTrusted: true, allowedTools: ['WebFetch(domain:example.com)'] };
const FOR_THE_USER = ['AskUserQuestion', 'Batch', 'Edit', 'MemoryWrite', 'Skill', 'WebFetch', 'Write'];

test.each([
  [{}, []],
  [{ canAsk: true }, FOR_THE_USER],
  [{ canAsk: true, mode: 'dontAsk' }, []],
  [{ canAsk: true, switches: { denyInsteadOfPrompting: 'settings.json' } }, []],
  [{ isChat: true }, ['Skill']],
  [{ allow: ['Edit(src/**)'] }, ['Edit', 'Write']],
  [{ allow: ['Write', 'Batch'] }, ['Batch', 'Write']],
  [{ allow: ['WebSearch'] }, []],
  [{ allow: ['WebSearch'], cheapModel: { canSearch: true } }, ['WebSearch']],
  [{ cheapModel: { canSearch: true } }, []],
  [{ mode: 'acceptEdits' }, ['Edit', 'Write']],
  [{ mode: 'auto' }, ['Batch', 'Edit', 'MemoryWrite', 'WebFetch', 'Write']],
  [{ mode: 'plan', allow: ['Edit'] }, []],
  [{ mode: 'plan', allow: ['Edit', 'ExitPlanMode'] }, ['Edit', 'ExitPlanMode', 'Write']],
  [{ mode: 'plan', canAsk: true }, [...FOR_THE_USER, 'ExitPlanMode']],
  [{ skills: [GRANTING_SKILL] }, ['Skill', 'WebFetch']],
  [{ skills: [{ ...GRANTING_SKILL, isTrusted: false }] }, ['Skill']],
  [{ hooks: [{ event: 'PermissionRequest', matcher: 'Edit' }] }, ['Edit']],
  [{ lineage: ITEM }, ['Edit', 'Write']],
])('with %j, the tools beyond the usual ones are %j, and the others are still handed on', async (occasion, more) => {
  const shown = await shownTo(occasion);
  expect(shown.offered).toEqual([...ALWAYS, ...ALWAYS_TOO, ...more].toSorted((a, b) => (a < b ? -1 : 1)));
  expect(givenTools(shown)).toEqual(shown.given.map(({ name }) => name));
});

test('an empty memory cannot be read', async () => {
  expect((await shownTo({ hasMemory: false })).lacking).toContain('MemoryRead');
});

test('the deepest subagent is offered nothing that starts or steers another', async () => {
  const lineage = { ...ITEM, agentType: 'general-purpose', depth: defaultSettings().agents.maxDepth };
  const { lacking } = await shownTo({ lineage, allow: ['Batch'], deny: ['Bash'] });
  expect(lacking).toEqual(expect.arrayContaining(['Agent', 'Batch', 'SendMessage', 'TaskStop', 'TaskWait']));
});

test.each([
  {},
  { mode: 'plan' },
  { mode: 'plan', only: READING_TOOLS, allow: ['Edit(src/**)'], lineage: { ...ITEM, agentType: 'Explore' } },
  { canAsk: true, deny: ['Bash', 'Edit', 'TodoWrite', 'Progress', 'SendMessage'], allow: ['Bash(ls)'] },
  { allow: ['Write'], only: ['Read', 'Write', 'Grep'] },
])('with %j, neither the prompt nor a description names a tool that is not offered', async (occasion) => {
  const { system, tools, lacking } = await shownTo(occasion);
  const words = new Set(JSON.stringify([system, tools]).match(/\w+/g));
  expect(lacking.filter((name) => words.has(name))).toEqual([]);
});

test('a way out of the sandbox and a type of subagent are offered only if they can be had', async () => {
  const sandbox = { allowedDomains: [] };
  const toolsWith = async (occasion) => JSON.stringify((await shownTo(occasion)).tools);
  expect(await toolsWith({ sandbox, canAsk: true })).toMatch(/Explore searches.*dangerouslyDisableSandbox/);
  for (const occasion of [{ sandbox }, { canAsk: true }, { canAsk: true, sandbox: { ...sandbox, requiredBy: 'a' } }])
    expect(await toolsWith({ ...occasion, deny: ['Agent(Explore)'] })).not.toMatch(/Explore|dangerously/);
});

test('the prompt lists the rules by their effect, and only as many as are worth their room', async () => {
  const many = Array.from({ length: 2000 }, (_, n) => `Bash(tool-${n} *)`);
  const { system } = await shownTo({
    allow: ['Bash(npm test)', ...many],
    ask: ['Bash(git push *)'],
    deny: ['Read(.env)'],
  });
  expect(system.session).toMatch(/allow more.*: Bash\(npm test\), .*and \d+ more\n/);
  expect(system.session).toMatch(/approval each time: Bash\(git push \*\)\n- These are always denied: Read\(\.env\)\n/);
  expect(system.session.length).toBeLessThan(6000);
});

test.each([
  [{}, /Nobody is watching.*Any other call is denied/s],
  [{ canAsk: true }, /The user can be reached.*waits until the user approves/s],
  [{ canAsk: true, isChat: true }, /in a conversation/],
  [{ mode: 'plan' }, /give a plan as your final answer/],
])('with %j, the prompt says %s', async (occasion, words) => {
  expect((await shownTo(occasion)).system.session).toMatch(words);
});

test('the items of a batch have one prompt and one list of tools, whatever their checks', async () => {
  const itemFor = async (name) => {
    const options = { verify: 'npm test', protect: [`${name}/*`], mayEditChecks: [name] };
    const { system, tools } = await shownTo({ lineage: ITEM, runId: name, options, allow: ['Edit(src/**)'] });
    return { system, tools };
  };
  expect(await itemFor('first')).toEqual(await itemFor('second'));
});
