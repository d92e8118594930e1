// Imports run one way: worker → activities → src/* → src/core ← workflows, and cli → client → core.
import fs from 'node:fs';
import path from 'node:path';

interface Layer {
  readonly folder: string;
  /** The layers that it may import, besides itself. */
  readonly below: readonly string[];
  readonly packages: RegExp;
}

/** A file is in the first layer whose folder holds it. */
const LAYERS: readonly Layer[] = [
  { folder: 'src/core', below: [], packages: /^zod$/ },
  { folder: 'workflows', below: ['src/core'], packages: /^@temporalio\/(workflow|common)$/ },
  { folder: 'src/client', below: ['src', 'src/core'], packages: /^(?!@temporalio\/(worker|workflow|activity))/ },
  {
    folder: 'src/cli',
    below: ['src/client', 'src', 'src/core'],
    packages: /^(?!@temporalio\/(worker|workflow|activity))/,
  },
  { folder: 'src', below: ['src/core'], packages: /^(?!@temporalio\/)/ },
  { folder: 'activities', below: ['src', 'src/core'], packages: /^@temporalio\/activity$/ },
  { folder: 'worker', below: ['activities', 'src', 'src/core'], packages: /./ },
];

/** Any layer may name the shapes of the Messages API. */
const API_TYPES = "import type Anthropic from '@anthropic-ai/sdk';";
const SPECIFIER = /(?:\bfrom |^import |\bimport\(|\brequire\()'([^']+)'/gm;

export function violationsIn(root: string): string[] {
  const files = ['src', 'workflows', 'activities', 'worker'].flatMap((folder) =>
    fs
      .readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' })
      .map((name) => path.join(folder, name)),
  );
  return files
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) =>
      [...fs.readFileSync(path.join(root, file), 'utf8').replace(API_TYPES, '').matchAll(SPECIFIER)]
        .filter(([, specifier = '']) => !mayImport(file, specifier))
        .map(([, specifier]) => `${file} may not import ${specifier}`),
    );
}

function mayImport(file: string, specifier: string): boolean {
  const from = layerOf(file);
  if (!from || !specifier.startsWith('.')) return from?.packages.test(specifier) ?? false;
  const to = layerOf(path.join(path.dirname(file), specifier));
  return to !== undefined && (to === from || from.below.includes(to.folder));
}

function layerOf(file: string): Layer | undefined {
  return LAYERS.find(({ folder }) => `${file}/`.startsWith(`${folder}/`));
}

if (require.main === module) {
  const violations = violationsIn(process.cwd());
  console.log(violations.join('\n') || 'Imports run one way.');
  process.exitCode = violations.length > 0 ? 1 : 0;
}
