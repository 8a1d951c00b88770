export function Brand() {
  return (
    <span className="brand">
      <img src="/icon.svg" alt="" width={20} height={20} />
      Ringside
    </span>
  );
}
