import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { LIBRARIES } from '../../scripts/libraries';
import { ROOT } from '../docs/pages';

const PROGRAM = `
  require('./scripts/libraries.js').useBundledLibraries();
  const [client, common, { z }] = ['@temporalio/client', '@temporalio/common', 'zod'].map(require);
  console.log(JSON.stringify({
    sharesClasses: client.ApplicationFailure === common.ApplicationFailure,
    complaint: z.string().safeParse(1).error.issues[0].message,
    filesLoaded: Object.keys(require.cache).filter((file) => file.includes('node_modules')).length,
  }));`;

test.each([
  ['this Node', []],
  ['flags for which V8 rejects the compiled code', ['--no-opt']],
  ['a Node that has none', ['--import', 'data:text/javascript,Object.defineProperty(process,"arch",{value:"other"})']],
])('under %s, the libraries come from the bundle and work', (_, flags) => {
  const cwd = path.join(ROOT, 'dist');

  const printed = execFileSync(process.execPath, [...flags, '-e', PROGRAM], { cwd, env: {}, encoding: 'utf8' });

  expect(JSON.parse(printed)).toEqual({
    sharesClasses: true,
    complaint: 'Invalid input: expected string, received number',
    filesLoaded: LIBRARIES.length,
  });
});

test('the bundled protocol has each call that a command makes, itself or through the client of workflows', () => {
  const sdk = path.dirname(require.resolve('@temporalio/client'));
  const own = ['src/cli/commands', 'src/cli/follow', 'src/cli/tutorial', 'src/client'].flatMap((folder) =>
    fs.readdirSync(path.join(ROOT, folder)).map((name) => path.join(ROOT, folder, name)),
  );
  const sources = [...own, `${sdk}/workflow-client.js`, `${sdk}/connection.js`].map((file) => fs.readFileSync(file));
  const calls = [...sources.join().matchAll(/\b(?:workflow|operator)Service\s*\.(\w+)\(/g)].map(([, name]) => name);
  const program = `
    require('./scripts/libraries.js').useBundledLibraries();
    console.log(Object.keys(require('@temporalio/client').Connection.lazy().workflowService).join());`;

  const printed = execFileSync(process.execPath, ['-e', program], { cwd: path.join(ROOT, 'dist'), env: {} });

  const bundled = printed.toString().trim().split(',');
  expect(calls).toEqual(expect.arrayContaining(['startWorkflowExecution', 'describeTaskQueue']));
  expect(bundled).toEqual(expect.arrayContaining(calls));
  expect(bundled).not.toContain('createSchedule');
});
