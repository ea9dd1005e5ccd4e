import { build } from 'esbuild';

/** The HTML report's script and style sheet as text, for a browser. */
export async function buildPage(root) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ['src/views/html/page/main.tsx', 'src/views/html/page/style.css'],
    outdir: 'page',
    write: false,
    bundle: true,
    minify: true,
    target: 'es2022',
    logLevel: 'warning',
    metafile: true,
  });
  const [script, style] = ['.js', '.css'].map((ending) => outputFiles.find(({ path }) => path.endsWith(ending)).text);
  return { texts: { script, style }, metafile };
}
