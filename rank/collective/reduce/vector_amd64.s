#include "textflag.h"

// Every kernel sets the n bytes at dst from those at a and b, where n is a
// positive multiple of 64. A kernel is a loop, which knows how the elements lie,
// round an OP(y, x, result): a macro that acts like an instruction. ZMM takes the
// instruction itself.

#define BEGIN \
	MOVQ dst+0(FP), DI; \
	MOVQ a+8(FP), SI;   \
	MOVQ b+16(FP), DX;  \
	MOVQ n+24(FP), CX;  \
	XORQ AX, AX

#define REPEAT(bytes) \
	ADDQ $bytes, AX; \
	CMPQ AX, CX;     \
	JB   loop;       \
	VZEROUPPER;      \
	RET

#define SPLAT(value, reg) \
	MOVL         $value, BX; \
	VMOVD        BX, X0;     \
	VPBROADCASTD X0, reg

#define ZMM(OP) \
	BEGIN;                    \
loop:                         \
	VMOVDQU64 (SI)(AX*1), Z0; \
	VMOVDQU64 (DX)(AX*1), Z1; \
	OP        Z1, Z0, Z0;     \
	VMOVDQU64 Z0, (DI)(AX*1); \
	REPEAT(64)

#define YMM(OP) \
	BEGIN;                    \
loop:                         \
	VMOVDQU (SI)(AX*1), Y0;   \
	VMOVDQU 32(SI)(AX*1), Y1; \
	VMOVDQU (DX)(AX*1), Y2;   \
	VMOVDQU 32(DX)(AX*1), Y3; \
	OP(Y2, Y0, Y0);           \
	OP(Y3, Y1, Y1);           \
	VMOVDQU Y0, (DI)(AX*1);   \
	VMOVDQU Y1, 32(DI)(AX*1); \
	REPEAT(64)

// Every processor with AVX2 has these conversions.
#define HALF(OP) \
	BEGIN;                        \
loop:                             \
	VCVTPH2PS (SI)(AX*1), Y0;     \
	VCVTPH2PS (DX)(AX*1), Y2;     \
	OP(Y2, Y0, Y0);               \
	VCVTPS2PH $0, Y0, (DI)(AX*1); \
	REPEAT(16)

// ROUND leaves the nearest bfloat16 in the top of each float. A NaN made from
// bfloat16s has no low bits, so it cannot carry.
#define ROUND(x) \
	VPSRLD $16, x, Y8;  \
	VPAND  Y12, Y8, Y8; \
	VPADDD Y11, x, x;   \
	VPADDD Y8, x, x

// The even and the odd elements are widened apart, which needs no shuffle.
#define BFLOAT(OP) \
	BEGIN;                      \
	SPLAT(0xFFFF0000, Y10);     \
	SPLAT(0x7FFF, Y11);         \
	SPLAT(1, Y12);              \
loop:                           \
	VMOVDQU  (SI)(AX*1), Y1;    \
	VMOVDQU  (DX)(AX*1), Y3;    \
	VPSLLD   $16, Y1, Y0;       \
	VPSLLD   $16, Y3, Y2;       \
	VPAND    Y10, Y1, Y1;       \
	VPAND    Y10, Y3, Y3;       \
	OP(Y2, Y0, Y0);             \
	OP(Y3, Y1, Y1);             \
	ROUND(Y0);                  \
	ROUND(Y1);                  \
	VPSRLD   $16, Y0, Y0;       \
	VPBLENDW $0xAA, Y1, Y0, Y0; \
	VMOVDQU  Y0, (DI)(AX*1);    \
	REPEAT(32)

// There is no product of bytes: the even and the odd ones are multiplied as words.
#define MULBYTES(y, x, result) \
	VPSRLW  $8, x, Y8;          \
	VPSRLW  $8, y, Y9;          \
	VPMULLW Y9, Y8, Y8;         \
	VPSLLW  $8, Y8, Y8;         \
	VPMULLW y, x, result;       \
	VPSLLW  $8, result, result; \
	VPSRLW  $8, result, result; \
	VPOR    Y8, result, result

// PICK gives y if either is a NaN, so x is put back where y is one.
#define NUMBER(PICK, COMPARE, y, x, result) \
	PICK      y, x, Y8;     \
	COMPARE   $3, y, y, Y9; \
	VBLENDVPS Y9, x, Y8, result

#define GREATERPS(y, x, result) NUMBER(VMAXPS, VCMPPS, y, x, result)
#define GREATERPD(y, x, result) NUMBER(VMAXPD, VCMPPD, y, x, result)
#define LESSERPS(y, x, result) NUMBER(VMINPS, VCMPPS, y, x, result)
#define LESSERPD(y, x, result) NUMBER(VMINPD, VCMPPD, y, x, result)

// A division ignores b, and keeps its divisor in Y13.
#define OVERPS(y, x, result) VDIVPS Y13, x, result
#define OVERPD(y, x, result) VDIVPD Y13, x, result

#define DIVISORPS \
	VCVTSD2SS    divisor+32(FP), X0, X0; \
	VBROADCASTSS X0, Y13

#define DO_VPADDB(y, x, result) VPADDB y, x, result
#define DO_VPADDD(y, x, result) VPADDD y, x, result
#define DO_VPADDQ(y, x, result) VPADDQ y, x, result
#define DO_VPMULLD(y, x, result) VPMULLD y, x, result
#define DO_VPMAXSB(y, x, result) VPMAXSB y, x, result
#define DO_VPMAXUB(y, x, result) VPMAXUB y, x, result
#define DO_VPMAXSD(y, x, result) VPMAXSD y, x, result
#define DO_VPMAXUD(y, x, result) VPMAXUD y, x, result
#define DO_VPMINSB(y, x, result) VPMINSB y, x, result
#define DO_VPMINUB(y, x, result) VPMINUB y, x, result
#define DO_VPMINSD(y, x, result) VPMINSD y, x, result
#define DO_VPMINUD(y, x, result) VPMINUD y, x, result
#define DO_VADDPS(y, x, result) VADDPS y, x, result
#define DO_VMULPS(y, x, result) VMULPS y, x, result
#define DO_VADDPD(y, x, result) VADDPD y, x, result
#define DO_VMULPD(y, x, result) VMULPD y, x, result

TEXT ·sumInt8(SB), NOSPLIT, $0-32
	YMM(DO_VPADDB)

TEXT ·sumInt32(SB), NOSPLIT, $0-32
	YMM(DO_VPADDD)

TEXT ·sumInt64(SB), NOSPLIT, $0-32
	YMM(DO_VPADDQ)

TEXT ·prodInt8(SB), NOSPLIT, $0-32
	YMM(MULBYTES)

TEXT ·prodInt32(SB), NOSPLIT, $0-32
	YMM(DO_VPMULLD)

TEXT ·maxInt8(SB), NOSPLIT, $0-32
	YMM(DO_VPMAXSB)

TEXT ·maxUint8(SB), NOSPLIT, $0-32
	YMM(DO_VPMAXUB)

TEXT ·maxInt32(SB), NOSPLIT, $0-32
	YMM(DO_VPMAXSD)

TEXT ·maxUint32(SB), NOSPLIT, $0-32
	YMM(DO_VPMAXUD)

TEXT ·minInt8(SB), NOSPLIT, $0-32
	YMM(DO_VPMINSB)

TEXT ·minUint8(SB), NOSPLIT, $0-32
	YMM(DO_VPMINUB)

TEXT ·minInt32(SB), NOSPLIT, $0-32
	YMM(DO_VPMINSD)

TEXT ·minUint32(SB), NOSPLIT, $0-32
	YMM(DO_VPMINUD)

TEXT ·sumFloat32(SB), NOSPLIT, $0-32
	YMM(DO_VADDPS)

TEXT ·prodFloat32(SB), NOSPLIT, $0-32
	YMM(DO_VMULPS)

TEXT ·maxFloat32(SB), NOSPLIT, $0-32
	YMM(GREATERPS)

TEXT ·minFloat32(SB), NOSPLIT, $0-32
	YMM(LESSERPS)

TEXT ·sumFloat64(SB), NOSPLIT, $0-32
	YMM(DO_VADDPD)

TEXT ·prodFloat64(SB), NOSPLIT, $0-32
	YMM(DO_VMULPD)

TEXT ·maxFloat64(SB), NOSPLIT, $0-32
	YMM(GREATERPD)

TEXT ·minFloat64(SB), NOSPLIT, $0-32
	YMM(LESSERPD)

TEXT ·sumHalf(SB), NOSPLIT, $0-32
	HALF(DO_VADDPS)

TEXT ·prodHalf(SB), NOSPLIT, $0-32
	HALF(DO_VMULPS)

TEXT ·maxHalf(SB), NOSPLIT, $0-32
	HALF(GREATERPS)

TEXT ·minHalf(SB), NOSPLIT, $0-32
	HALF(LESSERPS)

TEXT ·sumBFloat(SB), NOSPLIT, $0-32
	BFLOAT(DO_VADDPS)

TEXT ·prodBFloat(SB), NOSPLIT, $0-32
	BFLOAT(DO_VMULPS)

TEXT ·maxBFloat(SB), NOSPLIT, $0-32
	BFLOAT(GREATERPS)

TEXT ·minBFloat(SB), NOSPLIT, $0-32
	BFLOAT(LESSERPS)

TEXT ·sumFloat32AVX512(SB), NOSPLIT, $0-32
	ZMM(VADDPS)

TEXT ·sumFloat64AVX512(SB), NOSPLIT, $0-32
	ZMM(VADDPD)

TEXT ·prodInt64AVX512(SB), NOSPLIT, $0-32
	ZMM(VPMULLQ)

TEXT ·maxInt64AVX512(SB), NOSPLIT, $0-32
	ZMM(VPMAXSQ)

TEXT ·minInt64AVX512(SB), NOSPLIT, $0-32
	ZMM(VPMINSQ)

TEXT ·maxUint64AVX512(SB), NOSPLIT, $0-32
	ZMM(VPMAXUQ)

TEXT ·minUint64AVX512(SB), NOSPLIT, $0-32
	ZMM(VPMINUQ)

TEXT ·divideFloat32(SB), NOSPLIT, $0-40
	DIVISORPS
	YMM(OVERPS)

TEXT ·divideHalf(SB), NOSPLIT, $0-40
	DIVISORPS
	HALF(OVERPS)

TEXT ·divideBFloat(SB), NOSPLIT, $0-40
	DIVISORPS
	BFLOAT(OVERPS)

TEXT ·divideFloat64(SB), NOSPLIT, $0-40
	VBROADCASTSD divisor+32(FP), Y13
	YMM(OVERPD)
