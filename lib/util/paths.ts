/** Both are from the repository's root, which is `.`. A folder is within itself. */
export function isWithin(path: string, folder: string): boolean {
  return folder === '.' || path === folder || path.startsWith(`${folder}/`);
}
