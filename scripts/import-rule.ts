// Each layer imports only those below it, and no folders or files import each other in a circle. Types count too.
import fs from 'node:fs';
import path from 'node:path';

interface Layer {
  readonly folder: string;
  /** The layers that it may import, besides itself. */
  readonly below: readonly string[];
  readonly packages: RegExp;
}

type Edge = readonly [from: string, to: string];

/** From the bottom. These know nothing of Temporal's packages. */
const STACK = ['src/core', 'src/platform', 'src/engines', 'src/agent', 'src/features'];

const NO_TEMPORAL = /^(?!@temporalio\/)/;
const NO_WORKER = /^(?!@temporalio\/(worker|workflow|activity))/;

/** The library's `connect` starts the background services too, so they import nothing else of the command line. */
const SERVICES = 'src/cli/services';

const LAYERS: readonly Layer[] = [
  { folder: 'src/core', below: [], packages: /^zod$/ },
  ...STACK.slice(1).map((folder, at) => ({ folder, below: STACK.slice(0, at + 1), packages: NO_TEMPORAL })),
  { folder: 'workflows', below: ['src/core'], packages: /^@temporalio\/(workflow|common)$/ },
  { folder: 'activities', below: STACK, packages: /^@temporalio\/activity$/ },
  { folder: 'worker', below: [...STACK, 'activities'], packages: /./ },
  { folder: 'src/client', below: STACK, packages: NO_WORKER },
  { folder: SERVICES, below: STACK, packages: NO_WORKER },
  { folder: 'src/cli', below: [...STACK, 'src/client', SERVICES, 'worker'], packages: NO_WORKER },
  { folder: 'index.ts', below: [...STACK, 'src/client', SERVICES, 'worker'], packages: /^zod$/ },
];

/** Any layer may name the shapes of the Messages API. */
const API_TYPES = "import type Anthropic from '@anthropic-ai/sdk';";
const SPECIFIER = /(?:\bfrom |^import |\bimport\()'([^']+)'|^(?:const|import) .* = require\('([^']+)'/gm;

export function violationsIn(root: string): string[] {
  const filesIn = (folder: string): string[] =>
    fs.readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`);
  const sources = ['src', 'workflows', 'activities', 'worker'].flatMap(filesIn).filter((file) => file.endsWith('.ts'));
  const files = new Set(['index.ts', ...sources]);
  const violations = sources.filter((file) => !layerOf(file)).map((file) => `${file} is in no layer`);
  const edges: Edge[] = [];
  for (const file of files) {
    const code = fs.readFileSync(path.join(root, file), 'utf8').replace(API_TYPES, '');
    for (const [, imported, required = ''] of code.matchAll(SPECIFIER)) {
      const specifier = imported ?? required;
      const stem = path.join(path.dirname(file), specifier).replace(/\.js$/, '');
      const target = specifier.startsWith('.') && [`${stem}.ts`, `${stem}/index.ts`].find((one) => files.has(one));
      if (!mayImport(file, specifier)) violations.push(`${file} may not import ${specifier}`);
      else if (target) edges.push([file, target]);
    }
  }
  const folderEdges = edges.map(([from, to]): Edge => [path.dirname(from), path.dirname(to)]);
  return [...violations, ...[edges, folderEdges].flatMap(cyclesIn).map((cycle) => `A cycle: ${cycle.join(' → ')}`)];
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

function cyclesIn(edges: readonly Edge[]): string[][] {
  const visited = new Set<string>();
  function visit(node: string, trail: readonly string[]): string[][] {
    if (trail.includes(node)) return [[...trail.slice(trail.indexOf(node)), node]];
    if (visited.has(node)) return [];
    visited.add(node);
    const targets = new Set(edges.filter(([from, to]) => from === node && to !== node).map(([, to]) => to));
    return [...targets].flatMap((next) => visit(next, [...trail, node]));
  }
  return edges
    .map(([from]) => from)
    .toSorted()
    .flatMap((node) => visit(node, []));
}

if (require.main === module) {
  const violations = violationsIn(process.cwd());
  console.log(violations.join('\n') || 'Imports run one way.');
  process.exitCode = violations.length > 0 ? 1 : 0;
}
