import { execFileSync } from 'node:child_process';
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
