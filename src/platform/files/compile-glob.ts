import picomatch from 'picomatch';

/** Use this and never picomatch itself, which miscounts a long run of backslashes and loops for ever if one ends a glob. */
export function compileGlob(globs: string | string[], options: picomatch.PicomatchOptions): (file: string) => boolean {
  const spelled = [globs].flat().map((glob) => glob.replaceAll(/\\{3,}/g, (run) => run.replaceAll('\\\\', '\\x5c')));
  const matches = picomatch(spelled, options);
  return (file) => matches(file);
}
