import { violationsIn } from '../scripts/import-rule';
import { scratch } from './support/scratch';

const OUTSIDE_SRC = {
  'index.ts': '',
  'workflows/a.ts': '',
  'activities/index.ts': '',
  'worker/a.ts': "import '../activities';",
};
const violationsOf = (files: Record<string, string>) =>
  violationsIn(scratch({ ...OUTSIDE_SRC, ...files }).dir).toSorted();

test('the import rule names each import that runs the wrong way, and no other', () => {
  expect(
    violationsOf({
      'src/core/a.ts': "import { z } from 'zod';\nimport fs from 'node:fs';",
      'src/platform/a.ts': "import { a } from '../core/a';\nexport { b } from '../engines/a';",
      'src/engines/a.ts': "import '../platform/a';\nimport type { C } from '@temporalio/client';",
      'src/cli/a.ts': "import '../client/a';\nawait import('../../worker/a.js');\nimport '../../activities';",
      'src/client/a.ts': "await import('../../worker/a.js');",
      'src/stray/a.ts': '',
      'workflows/a.ts': "import { a } from '../src/core/a';\nimport type {\n  B,\n} from '../activities';",
      'activities/index.ts': "import '../src/features/a';\nimport '../src/client/a';",
    }),
  ).toEqual([
    'activities/index.ts may not import ../src/client/a',
    'src/cli/a.ts may not import ../../activities',
    'src/client/a.ts may not import ../../worker/a.js',
    'src/core/a.ts may not import node:fs',
    'src/engines/a.ts may not import @temporalio/client',
    'src/platform/a.ts may not import ../engines/a',
    'src/stray/a.ts is in no layer',
    'workflows/a.ts may not import ../activities',
  ]);
});

test('the library may start the background services, and reaches nothing else of the command line or the scripts', () => {
  expect(
    violationsOf({
      'index.ts': "import './src/cli/services/a';\nimport './src/cli/a';\nimport './scripts/a';",
      'src/cli/services/a.ts': "import '../a';",
      'src/cli/a.ts': "import './services/a';\nimport '../../index';",
    }),
  ).toEqual([
    'index.ts may not import ./scripts/a',
    'index.ts may not import ./src/cli/a',
    'src/cli/a.ts may not import ../../index',
    'src/cli/services/a.ts may not import ../a',
  ]);
});

test('it names a cycle of files, even of types, and one of folders whose files form none', () => {
  expect(
    violationsOf({
      'src/core/a.ts': "import type { B } from './b';",
      'src/core/b.ts': "await import('./a.js');",
      'src/agent/one/a.ts': "import '../two/b';",
      'src/agent/one/b.ts': '',
      'src/agent/two/a.ts': "import '../one/b';",
      'src/agent/two/b.ts': '',
    }),
  ).toEqual([
    'A cycle: src/agent/one → src/agent/two → src/agent/one',
    'A cycle: src/core/a.ts → src/core/b.ts → src/core/a.ts',
  ]);
});
