<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text"/>
  <xsl:param name="greeting">Chère</xsl:param>
  <xsl:template match="/order"><xsl:value-of select="concat($greeting, ' ', name)"/></xsl:template>
  <xsl:template match="/refund"><xsl:message terminate="yes">no refunds</xsl:message></xsl:template>
  <xsl:template match="/many"><xsl:for-each select="//*"><xsl:for-each select="//*">0123456789</xsl:for-each></xsl:for-each></xsl:template>
  <xsl:template match="/slow"><xsl:value-of select="count(//*[count(//*[count(//*[count(//*) = 0]) = 1]) = 1])"/></xsl:template>
</xsl:stylesheet>
