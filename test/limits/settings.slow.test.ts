import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { loadSettings } from '../../src/agent/settings/settings';
import { findServers } from '../../src/engines/mcp/config';
import { machine } from '../engines/extensions/reading/places';
import { permissionFixture } from '../engines/permissions/fixture';
import { userError } from '../features/batch/job/planning';
import { scratch } from '../support/scratch';
import { holds, nested, times } from './table';

const claudes = (text: string) => permissionFixture({ files: { 'repo/.claude/settings.json': text } });
const denying = (deny: string[]) => permissionFixture({ project: { deny } });
const servers = (files: Record<string, string>, given: string[] = []) => findServers(machine(files).places, [], given);
const serverList = (count: number) =>
  JSON.stringify({ mcpServers: Object.fromEntries(times(count, (at) => [`s${at}`, { command: 'x' }])) });
const ofSize = (size: number) => `${'{"mcpServers": {}, "$schema": "'.padEnd(size - 2, 'a')}"}`;

const MCP = '`.mcp.json`, or a file for `--mcp-config`';
holds('A settings file', /\.claude\/settings\.json is over/, (size) => claudes(ofSize(size)));
holds('A settings file', /settings\.json is over/, (size) =>
  loadSettings(scratch({ 'settings.json': '{}'.padEnd(size) }).dir),
);
holds(MCP, /\.mcp\.json is over.*skipped/, (size) => servers({ 'work/app/.mcp.json': ofSize(size) }));
holds('`~/.claude.json`', /\.claude\.json is over/, (size) => servers({ 'home/.claude.json': ofSize(size) }));
holds('One `mcpServers`', /skipped.*\.mcp\.json.*servers/, (size) =>
  servers({ 'work/app/.mcp.json': serverList(size) }),
);
holds('One `mcpServers`', /--mcp-config.*servers/, (size) => servers({}, [serverList(size)]));

holds('Nesting', /settings\.json, line 2, is nested/, (size) => claudes(`{\n"a": ${nested(size - 1)}}`));
holds('Nesting', /--mcp-config.* is nested/, (size) =>
  servers({}, [`{"mcpServers": {}, "$schema": ${nested(size - 1)}}`]),
);
holds('JSON', /settings\.json.* values/, (size) => claudes(`{"a": [0${',0'.repeat(size - 3)}]}`));

holds('One allow, ask or deny list', /deny list in .*settings\.json/, (size) =>
  denying(times(size, (at) => `Bash(tool${at} *)`)),
);
holds('Exceptions in one list', /deny list in .* exceptions/, (size) =>
  denying(['Read(*.key)', ...times(size, (at) => `Read(!${at}.key)`)]),
);
holds("A glob, also in a tool's call", /line 1, .*malformed: a glob/, async (size) => {
  const { verdict } = await denying([`Read(${'*'.padEnd(size, 'a')})`]);
  // A glob is compiled only when a call is held against it.
  await verdict('cat a.txt');
});
holds('One name in a glob', /malformed: a glob .* stars/, (size) => denying([`Read(**/${'*a'.repeat(size)}/*.js)`]));

test('a file with thousands of mistakes gets a short message', async () => {
  const message = /^.{100,1500}; and 4990 more$/;
  await expect(permissionFixture({ project: { deny: times(5000, (at) => at) } })).rejects.toMatchObject(
    userError(message),
  );
});

test.each([
  ['a pipe', (file: string) => execFileSync('mkfifo', [file])],
  ['a device', (file: string) => fs.symlinkSync('/dev/zero', file)],
])('%s in the place of settings is refused', async (_, make) => {
  const home = scratch();
  make(home.path('settings.json'));
  await expect(loadSettings(home.dir)).rejects.toMatchObject(userError('not a regular file'));
});
