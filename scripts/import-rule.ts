// Each layer imports only those below it, and no folders or files import each other in a circle. Types count too.
import fs from 'node:fs';
import path from 'node:path';

interface Layer {
  readonly folder: string;
  /** The layers that it may import, besides itself. */
  readonly below: readonly string[];
  readonly packages: RegExp;
}

interface Import {
  readonly file: string;
  readonly specifier: string;
}

type Graph = ReadonlyMap<string, ReadonlySet<string>>;

/** From the bottom. These know nothing of Temporal's packages. */
const STACK = ['src/core', 'src/platform', 'src/engines', 'src/agent', 'src/features'];

const NO_TEMPORAL = /^(?!@temporalio\/)/;
const NO_WORKER = /^(?!@temporalio\/(worker|workflow|activity))/;

const LAYERS: readonly Layer[] = [
  { folder: 'src/core', below: [], packages: /^zod$/ },
  ...STACK.slice(1).map((folder, at) => ({ folder, below: STACK.slice(0, at + 1), packages: NO_TEMPORAL })),
  { folder: 'workflows', below: ['src/core'], packages: /^@temporalio\/(workflow|common)$/ },
  { folder: 'activities', below: STACK, packages: /^@temporalio\/activity$/ },
  { folder: 'worker', below: [...STACK, 'activities'], packages: /./ },
  { folder: 'src/client', below: STACK, packages: NO_WORKER },
  { folder: 'src/cli', below: [...STACK, 'src/client', 'worker'], packages: NO_WORKER },
];

/** Any layer may name the shapes of the Messages API. */
const API_TYPES = "import type Anthropic from '@anthropic-ai/sdk';";
const SPECIFIER = /(?:\bfrom |^import |\bimport\()'([^']+)'|^(?:const|import) .* = require\('([^']+)'/gm;

export function violationsIn(root: string): string[] {
  const files = ['src', 'workflows', 'activities', 'worker']
    .flatMap((folder) =>
      fs.readdirSync(path.join(root, folder), { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`),
    )
    .filter((file) => file.endsWith('.ts'));
  const imports = files.flatMap((file) =>
    [...fs.readFileSync(path.join(root, file), 'utf8').replace(API_TYPES, '').matchAll(SPECIFIER)].map(
      ([, imported, required]) => ({ file, specifier: imported ?? required ?? '' }),
    ),
  );
  const known = new Set(files);
  const edges = imports.filter(mayImport).flatMap(({ file, specifier }): [string, string][] => {
    const stem = path.join(path.dirname(file), specifier).replace(/\.js$/, '');
    const target = specifier.startsWith('.') && [`${stem}.ts`, `${stem}/index.ts`].find((one) => known.has(one));
    return target ? [[file, target]] : [];
  });
  return [
    ...files.filter((file) => !layerOf(file)).map((file) => `${file} is in no layer`),
    ...imports.filter((one) => !mayImport(one)).map(({ file, specifier }) => `${file} may not import ${specifier}`),
    ...[graphOf(edges, (file) => file), graphOf(edges, (file) => path.dirname(file))]
      .flatMap(cyclesIn)
      .map((cycle) => `A cycle: ${cycle.join(' → ')}`),
  ];
}

function mayImport({ file, specifier }: Import): boolean {
  const from = layerOf(file);
  if (!from || !specifier.startsWith('.')) return from?.packages.test(specifier) ?? false;
  const to = layerOf(path.join(path.dirname(file), specifier));
  return to !== undefined && (to === from || from.below.includes(to.folder));
}

function layerOf(file: string): Layer | undefined {
  return LAYERS.find(({ folder }) => `${file}/`.startsWith(`${folder}/`));
}

function graphOf(edges: readonly [string, string][], nodeOf: (file: string) => string): Graph {
  const graph = new Map<string, Set<string>>();
  for (const [from, to] of edges.map(([a, b]) => [nodeOf(a), nodeOf(b)] as const))
    if (from !== to) graph.set(from, (graph.get(from) ?? new Set<string>()).add(to));
  return graph;
}

function cyclesIn(graph: Graph): string[][] {
  const visited = new Set<string>();
  function visit(node: string, trail: readonly string[]): string[][] {
    if (trail.includes(node)) return [[...trail.slice(trail.indexOf(node)), node]];
    if (visited.has(node)) return [];
    visited.add(node);
    return [...(graph.get(node) ?? [])].flatMap((next) => visit(next, [...trail, node]));
  }
  return [...graph.keys()].toSorted().flatMap((node) => visit(node, []));
}

if (require.main === module) {
  const violations = violationsIn(process.cwd());
  console.log(violations.join('\n') || 'Imports run one way.');
  process.exitCode = violations.length > 0 ? 1 : 0;
}
